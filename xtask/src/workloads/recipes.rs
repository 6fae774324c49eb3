//! What each benchmark program is made of.
//!
//! The libraries' assembly and SIMD are switched off, so that the Wasm and the native
//! build compile the same C.

/// A driver, `tests/workloads/drivers/NAME.c`, and the library under it.
pub struct Program {
    /// The name of the driver, the module and its expected lines.
    pub name: &'static str,
    pub(super) library: Option<Library>,
    /// Flags for clang, separated by white space.
    pub(super) flags: &'static str,
    /// Headers to supply, by path and contents.
    pub(super) headers: &'static [(&'static str, &'static str)],
}

/// C sources inside one of the crates that `tests/workloads/sources` names.
pub(super) struct Library {
    pub package: &'static str,
    /// The folder inside the package that the other fields are relative to.
    pub root: &'static str,
    /// Include folders besides the root, separated by white space.
    pub includes: &'static str,
    /// File name patterns without the `.c`, separated by white space.
    pub sources: &'static str,
    /// Matches of `sources` to leave out.
    pub except: &'static str,
}

impl Library {
    const fn new(package: &'static str, root: &'static str, sources: &'static str) -> Self {
        Self { package, root, includes: "", sources, except: "" }
    }
}

/// The `programs` and `simd` suites.
pub const PROGRAMS: &[Program] = &[
    Program {
        name: "sqlite",
        library: Some(Library::new("libsqlite3-sys", "sqlite3", "sqlite3")),
        flags: "-DSQLITE_OS_OTHER=1 -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3 -DSQLITE_OMIT_LOAD_EXTENSION
                -DSQLITE_OMIT_WAL -DSQLITE_OMIT_LOCALTIME -DSQLITE_DEFAULT_MEMSTATUS=0
                -DLONGDOUBLE_TYPE=double",
        headers: &[],
    },
    Program {
        name: "lua",
        library: Some(Library::new(
            "lua-src",
            "lua-5.4.7",
            "lapi lauxlib lcode lctype ldebug ldo ldump lfunc lgc llex lmem lobject lopcodes lparser lstate
             lstring lstrlib ltable ltablib ltm lundump lvm lzio",
        )),
        flags: "-include drivers/lua_config.h",
        // WASI has no `setjmp`, and `lua_config.h` removes every use of it.
        headers: &[("setjmp.h", "")],
    },
    Program {
        name: "zstd",
        library: Some(Library::new("zstd-sys", "zstd/lib", "common/* compress/* decompress/*")),
        flags: "-DZSTD_DISABLE_ASM -DZSTD_NO_INTRINSICS -DDYNAMIC_BMI2=0 -DZSTD_TRACE=0",
        headers: &[],
    },
    Program {
        name: "zlib",
        library: Some(Library::new(
            "libz-sys",
            "src/zlib",
            "adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil",
        )),
        flags: "",
        headers: &[],
    },
    Program {
        name: "bzip2",
        library: Some(Library::new(
            "bzip2-sys",
            "bzip2-1.0.8",
            "blocksort bzlib compress crctable decompress huffman randtable",
        )),
        flags: "-DBZ_NO_STDIO",
        headers: &[],
    },
    Program {
        name: "lz4",
        library: Some(Library::new("lz4-sys", "liblz4/lib", "lz4 lz4hc xxhash")),
        flags: "",
        headers: &[],
    },
    Program {
        name: "webp",
        library: Some(Library::new(
            "libwebp-sys",
            "vendor",
            "src/dec/* src/dsp/* src/enc/* src/utils/* sharpyuv/*",
        )),
        flags: "-DHAVE_CONFIG_H",
        // With a configuration header the library enables only the SIMD that it lists: none.
        headers: &[(
            "src/webp/config.h",
            "#define HAVE_BUILTIN_BSWAP16 1\n#define HAVE_BUILTIN_BSWAP32 1\n#define HAVE_BUILTIN_BSWAP64 1\n",
        )],
    },
    Program {
        name: "opus",
        library: Some(Library {
            package: "audiopus_sys",
            root: "opus",
            includes: "include celt silk silk/float",
            sources: "celt/* silk/* silk/float/* src/analysis src/mlp src/mlp_data src/opus src/opus_decoder
                      src/opus_encoder src/repacketizer",
            except: "celt/opus_custom_demo",
        }),
        flags: "-DOPUS_BUILD -DVAR_ARRAYS -DHAVE_LRINTF -DHAVE_LRINT -U__SSE__",
        headers: &[],
    },
    Program { name: "kernels", library: None, flags: "-fno-math-errno", headers: &[] },
];

/// The `others` suite: programs on which nothing is tuned, to show whether a gain is general.
pub const OTHER_PROGRAMS: &[Program] = &[
    Program {
        name: "brotli",
        library: Some(Library {
            includes: "include",
            ..Library::new("brotli-sys", "brotli", "common/* dec/* enc/*")
        }),
        flags: "",
        headers: &[],
    },
    Program {
        name: "pcre2",
        library: Some(Library {
            package: "pcre2-sys",
            root: "upstream",
            includes: "include src",
            sources: "src/*",
            except: "pcre2_jit_match pcre2_jit_misc pcre2_ucptables",
        }),
        flags: "-DPCRE2_CODE_UNIT_WIDTH=8 -DHAVE_CONFIG_H -DHAVE_MEMMOVE -DPCRE2_STATIC -DSUPPORT_PCRE2_8
                -DSUPPORT_UNICODE",
        headers: &[],
    },
    Program {
        name: "jpeg",
        library: Some(Library {
            except:
                "jaricom jcarith jdarith jccolext jdcolext jdcol565 jdmrg565 jdmrgext jstdhuff jdatadst-tj
                     jdatasrc-tj jcstest jpegtran jpegyuv",
            ..Library::new("mozjpeg-sys", "vendor", "j*")
        }),
        flags: r#"-DNO_GETENV -DJPEG_LIB_VERSION=62 -DLIBJPEG_TURBO_VERSION=0 -DBITS_IN_JSAMPLE=8
                  -DMEM_SRCDST_SUPPORTED -DHAVE_STDDEF_H -DHAVE_STDLIB_H -DHAVE_UNSIGNED_CHAR
                  -DHAVE_UNSIGNED_SHORT -DHAVE_BUILTIN_CTZL -DSIZEOF_SIZE_T=__SIZEOF_SIZE_T__ -DTHREAD_LOCAL=
                  -DFALLTHROUGH= -DPACKAGE_NAME="mozjpeg" -DVERSION="4" -DBUILD="0" -DJVERSION="6b"
                  -DJCOPYRIGHT="" -DJCOPYRIGHT_SHORT="""#,
        // The flags stand in for the rest of what the library's own build would write here.
        headers: &[
            ("jconfig.h", ""),
            ("jconfigint.h", "#define INLINE inline __attribute__((always_inline))\n"),
            ("jversion.h", ""),
        ],
    },
    Program {
        name: "quickjs",
        library: Some(Library::new("rquickjs-sys", "quickjs", "quickjs cutils libbf libregexp libunicode")),
        flags: r#"-D_GNU_SOURCE -DEMSCRIPTEN -DCONFIG_BIGNUM -DCONFIG_VERSION="0""#,
        // WASI has no directed rounding, which only `toFixed` and the like would use.
        headers: &[
            ("setjmp.h", ""),
            (
                "fenv.h",
                "#include_next <fenv.h>\n#ifdef __wasi__\n#define FE_DOWNWARD 0\n#define FE_UPWARD 0\n#endif\n",
            ),
        ],
    },
];

#[cfg(test)]
mod tests {
    use super::super::{all_programs, expected_folder, source_folder};
    use super::*;

    #[test]
    fn every_program_has_its_driver_its_lines_and_its_crate() {
        let manifest = fs_err::read_to_string(source_folder().join("sources/Cargo.toml")).unwrap();
        for Program { name, library, .. } in all_programs() {
            assert!(source_folder().join(format!("drivers/{name}.c")).is_file(), "{name} has no driver");
            for (suffix, scale) in [("expected", 100), ("quick.expected", 1)] {
                let line =
                    fs_err::read_to_string(expected_folder().join(format!("{name}.{suffix}"))).unwrap();
                assert!(line.starts_with(&format!("{name} scale={scale} ")), "{line}");
            }
            if let Some(Library { package, .. }) = library {
                assert!(manifest.contains(&format!("\n{package} = ")), "{package} is not in the manifest");
            }
        }
    }
}
