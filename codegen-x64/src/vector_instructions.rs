//! The regular vector instructions, listed once for both the encoder's forms and the machine IR's opcodes.
//!
//! Each is named by its SSE mnemonic. Its VEX encoding differs only in the prefix, so that is derived, which
//! also avoids those that dynasm gets wrong.

/// Calls the macro `$then` with `$rows`, and with the instructions grouped by their operands.
macro_rules! with_vector_instructions {
    ($then:ident { $($rows:tt)* }) => {
        $then! {
            { $($rows)* }
            // `def, first, second or memory`.
            commuting:
                Pand pand, Por por, Pxor pxor, Paddb paddb, Paddw paddw, Paddd paddd, Paddq paddq,
                Paddsb paddsb, Paddsw paddsw, Paddusb paddusb, Paddusw paddusw, Pavgb pavgb, Pavgw pavgw,
                Pmullw pmullw, Pmulld pmulld, Pmulhw pmulhw, Pmulhuw pmulhuw, Pmuldq pmuldq, Pmuludq pmuludq,
                Pmulhrsw pmulhrsw, Pmaddwd pmaddwd,
                Pminsb pminsb, Pminsw pminsw, Pminsd pminsd, Pminub pminub, Pminuw pminuw, Pminud pminud,
                Pmaxsb pmaxsb, Pmaxsw pmaxsw, Pmaxsd pmaxsd, Pmaxub pmaxub, Pmaxuw pmaxuw, Pmaxud pmaxud,
                Pcmpeqb pcmpeqb, Pcmpeqw pcmpeqw, Pcmpeqd pcmpeqd, Pcmpeqq pcmpeqq,
                Addps addps, Addpd addpd, Mulps mulps, Mulpd mulpd;
            binary:
                Pandn pandn, Psubb psubb, Psubw psubw, Psubd psubd, Psubq psubq,
                Psubsb psubsb, Psubsw psubsw, Psubusb psubusb, Psubusw psubusw, Pmaddubsw pmaddubsw,
                Pcmpgtb pcmpgtb, Pcmpgtw pcmpgtw, Pcmpgtd pcmpgtd, Pcmpgtq pcmpgtq,
                Packsswb packsswb, Packssdw packssdw, Packuswb packuswb, Packusdw packusdw, Pshufb pshufb,
                Punpcklbw punpcklbw, Punpcklwd punpcklwd, Punpckldq punpckldq, Punpcklqdq punpcklqdq,
                Punpckhbw punpckhbw, Punpckhwd punpckhwd, Punpckhdq punpckhdq, Punpckhqdq punpckhqdq,
                Psllw psllw, Pslld pslld, Psllq psllq, Psrlw psrlw, Psrld psrld, Psrlq psrlq, Psraw psraw, Psrad psrad,
                Subps subps, Subpd subpd, Divps divps, Divpd divpd, Minps minps, Minpd minpd, Maxps maxps, Maxpd maxpd;
            // `def, first, second or memory, immediate`. `insertps` reads 4 bytes.
            binary_imm: Shufps shufps, Pblendw pblendw, Palignr palignr, Insertps insertps, Cmpps cmpps, Cmppd cmppd;
            // `def, source or memory`. Those that widen read 8 bytes.
            unary:
                Pabsb pabsb, Pabsw pabsw, Pabsd pabsd, Sqrtps sqrtps, Sqrtpd sqrtpd,
                Cvtdq2ps cvtdq2ps, Cvttps2dq cvttps2dq, Cvttpd2dq cvttpd2dq, Cvtpd2ps cvtpd2ps,
                Pmovsxbw pmovsxbw, Pmovsxwd pmovsxwd, Pmovsxdq pmovsxdq, Cvtdq2pd cvtdq2pd,
                Pmovzxbw pmovzxbw, Pmovzxwd pmovzxwd, Pmovzxdq pmovzxdq, Cvtps2pd cvtps2pd;
            // `def, source or memory, immediate`.
            unary_imm: Pshufd pshufd, Pshuflw pshuflw, Pshufhw pshufhw, Roundps roundps, Roundpd roundpd;
            // `def, source, immediate`.
            shift:
                PsllwImm psllw, PslldImm pslld, PsllqImm psllq, PslldqImm pslldq, PsrawImm psraw,
                PsrlwImm psrlw, PsrldImm psrld, PsrlqImm psrlq, PsrldqImm psrldq, PsradImm psrad;
            // `general register, source`.
            signs: Pmovmskb pmovmskb, Movmskps movmskps, Movmskpd movmskpd;
        }
    };
}

pub(crate) use with_vector_instructions;
