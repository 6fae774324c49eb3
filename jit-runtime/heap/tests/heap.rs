//! The heap on hand-assembled code.

use davit_heap::{Allocation, Destination, Fixup, FixupKind, Heap, HeapError, Held, MAX_ALIGN, Piece};
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const JUMP: [u8; 5] = [0xe9, 0, 0, 0, 0];
/// Enough for an allocation to get a mapping of its own.
const LARGE: usize = 1 << 20;

/// `mov eax, value; ret`, padded to `len` bytes.
fn returning(value: u32, len: usize) -> Vec<u8> {
    let mut bytes = [&[0xb8], &value.to_le_bytes()[..], &[0xc3]].concat();
    bytes.resize(len.max(6), 0x90);
    bytes
}

fn try_constant(heap: &Heap, value: u32, len: usize) -> Result<Allocation, HeapError> {
    Ok(heap.install([Piece { bytes: &returning(value, len), align: 16, fixups: [] }])?.0)
}

fn constant(heap: &Heap, value: u32, len: usize) -> Allocation {
    try_constant(heap, value, len).unwrap()
}

fn jump_to(to: Destination) -> Piece<'static, Vec<Fixup>> {
    Piece { bytes: &JUMP, align: 1, fixups: vec![Fixup { offset: 1, kind: FixupKind::Call, to }] }
}

fn run(address: usize) -> u64 {
    // SAFETY: every piece in this file is a function without parameters that leaves a result in `rax`.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> u64>(address)() }
}

/// Runs `child` in a forked process while this one runs `parent`, and checks that it does not panic.
fn fork(child: impl FnOnce(), parent: impl FnOnce()) {
    // SAFETY: the child uses only the allocator and the heap, which both prepare for a fork.
    unsafe {
        let pid = libc::fork();
        assert!(pid >= 0);
        if pid == 0 {
            libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into());
        }
        parent();
        let mut status = -1;
        assert_eq!((libc::waitpid(pid, &mut status, 0), status), (pid, 0));
    }
}

/// Runs `work` while the process can get no more of `resource`.
fn without<T>(resource: libc::__rlimit_resource_t, work: impl FnOnce() -> T) -> T {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls touch only the limits that they are given.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limit), 0);
        assert_eq!(libc::setrlimit(resource, &libc::rlimit { rlim_cur: 0, ..limit }), 0);
        let result = work();
        assert_eq!(libc::setrlimit(resource, &limit), 0);
        result
    }
}

/// The permissions of each mapping of code, with its addresses.
fn code_mappings() -> Vec<(std::ops::Range<usize>, String)> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let parse = |line: &str| {
        let fields: Vec<_> =
            line.split([' ', '-']).take(2).map(|hex| usize::from_str_radix(hex, 16)).collect();
        (fields[0].clone().unwrap()..fields[1].clone().unwrap(), line.split(' ').nth(1).unwrap().to_owned())
    };
    maps.lines().filter(|line| line.contains("davit-code")).map(parse).collect()
}

#[test]
fn pieces_are_aligned_and_call_each_other() {
    for len in [6, LARGE] {
        let target = returning(7, len);
        let pieces = [
            jump_to(Destination::Piece(2)),
            Piece { bytes: &target, align: 64, fixups: vec![] },
            jump_to(Destination::Piece(1)),
        ];
        let heap = Heap::default();
        let _misaligning = constant(&heap, 0, 6);
        let (code, offsets) = heap.install(pieces).unwrap();
        assert_eq!((offsets.as_slice(), code.address() % 64), (&[0, 64, 64 + len as u32][..], 0));
        assert_eq!(code.bytes()[5..64], [0xcc; 59]);
        assert_eq!(run(code.address()), 7);
    }
}

#[test]
fn absolute_fixups_hold_addresses() {
    // `mov rax, imm64; ret`
    let bytes = [0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xc3];
    let piece =
        |to| Piece { bytes: &bytes, align: 16, fixups: [Fixup { offset: 2, kind: FixupKind::Absolute, to }] };
    let pieces = [piece(Destination::Piece(1)), piece(Destination::Address(0x1234_5678_9abc))];
    let (code, _) = Heap::default().install(pieces).unwrap();
    assert_eq!(run(run(code.address()) as usize), 0x1234_5678_9abc);
}

#[test]
fn near_calls_are_direct() {
    let heap = Heap::default();
    let callee = constant(&heap, 3, 6);
    let (caller, _) = heap.install([jump_to(Destination::Address(callee.address()))]).unwrap();
    let distance = i32::from_le_bytes(caller.bytes()[1..5].try_into().unwrap());
    assert_eq!((caller.address() + 5).wrapping_add_signed(distance as isize), callee.address());
}

#[test]
fn calls_reach_beyond_two_gigabytes() {
    let callees = [constant(&Heap::default(), 1, 6), constant(&Heap::default(), 2, LARGE)];
    for len in [6, LARGE] {
        // Chunks take no memory until they are written, so new heaps can use up the addresses nearby.
        let (mut passed, padding) = (Vec::new(), vec![0; len]);
        let (code, offsets) = loop {
            let heap = Heap::default();
            let [first, second] =
                callees.each_ref().map(|callee| jump_to(Destination::Address(callee.address())));
            let pieces = [first.clone(), Piece { bytes: &padding, align: 1, fixups: vec![] }, second, first];
            let (code, offsets) = heap.install(pieces).unwrap();
            if callees.iter().all(|callee| callee.address().abs_diff(code.address()) > 5 << 29) {
                break (code, offsets);
            }
            passed.push((code, [(); 32].map(|()| constant(&Heap::default(), 0, 6))));
        };
        assert_eq!([0, 2, 3].map(|piece| run(code.address() + offsets[piece] as usize)), [1, 2, 1]);
    }
}

#[test]
fn freed_space_is_reused_and_neighbours_survive() {
    let heap = Heap::default();
    let (mut kept, mut pages) = (Vec::new(), HashSet::new());
    for value in 0..100_000 {
        let code = constant(&heap, value, 6 + value as usize % 300);
        assert_eq!(run(code.address()), value.into());
        pages.insert(code.address() >> 12);
        if value % 1000 == 0 {
            kept.push((value, code));
        }
    }
    assert!(pages.len() < 64, "15 MB of short-lived code touched {} pages", pages.len());
    assert!(kept.iter().all(|(value, code)| run(code.address()) == u64::from(*value)));
}

#[test]
fn memory_goes_back_to_the_system() {
    // In a process of its own, where no other test maps anything.
    let check = || {
        let (before, heap) = (code_mappings().len(), Heap::default());
        let code: Vec<_> =
            (0..200).map(|n| constant(&heap, n, if n == 0 { LARGE } else { 100_000 })).collect();
        assert!(code_mappings().len() >= before + 2 * 6);
        drop(code);
        assert_eq!(code_mappings().len(), before + 2, "one empty chunk is kept");
        drop(heap);
        assert_eq!(code_mappings().len(), before);
    };
    fork(check, || {});
}

#[test]
fn no_page_is_writable_and_executable() {
    let heap = Heap::default();
    let code = [constant(&heap, 1, 6), constant(&heap, 2, LARGE)];
    let check = || {
        let mappings = code_mappings();
        assert!(mappings.iter().all(|(_, mode)| mode == "r-xs" || mode == "rw-s"), "{mappings:?}");
        for code in &code {
            assert!(mappings.iter().any(|(range, mode)| range.contains(&code.address()) && mode == "r-xs"));
        }
    };
    fork(check, check);
}

/// Each process frees one function and fills the heap with new ones, while it needs the other's.
fn diverge_after_fork(heap: &Heap, around_fork: impl FnOnce(&mut dyn FnMut())) {
    let code = [1, 2].map(|value| std::cell::Cell::new(Some(constant(heap, value, 70_000))));
    let large = constant(heap, 3, LARGE);
    let turn = |mine: usize| {
        drop(code[1 - mine].take());
        // Without descriptors, a frozen heap cannot grow either.
        let new: Vec<_> = (0..50).filter_map(|_| try_constant(heap, 10 + mine as u32, 5000).ok()).collect();
        (mine, new)
    };
    let check = |(mine, new): (usize, Vec<Allocation>)| {
        assert!(new.iter().all(|code| run(code.address()) == 10 + mine as u64));
        assert_eq!(run(code[mine].take().unwrap().address()), 1 + mine as u64);
        assert_eq!(run(large.address()), 3);
    };
    let (reader, writer) = std::io::pipe().unwrap();
    around_fork(&mut || {
        use std::io::{Read, Write};
        let mut parent = None;
        fork(
            || {
                (&reader).read_exact(&mut [0]).unwrap();
                check(turn(0));
            },
            || {
                parent = Some(turn(1));
                (&writer).write_all(&[0]).unwrap();
            },
        );
        check(parent.unwrap());
    });
}

#[test]
fn after_fork_each_process_has_its_own_code() {
    diverge_after_fork(&Heap::default(), |fork| fork());
}

#[test]
fn code_that_cannot_be_copied_for_a_child_is_left_alone() {
    let heap = Heap::default();
    let check = || {
        diverge_after_fork(&heap, |fork| without(libc::RLIMIT_NOFILE, fork));
        assert_eq!(run(constant(&heap, 4, 6).address()), 4);
    };
    fork(check, || {});
}

#[test]
fn a_child_can_install_whatever_other_threads_were_doing() {
    let (heap, done) = (Heap::default(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                assert_eq!(run(constant(&heap, 1, 100).address()), 1);
            }
        });
        let forks = catch_unwind(|| {
            (0..20).for_each(|_| fork(|| assert_eq!(run(constant(&heap, 2, 100).address()), 2), || {}))
        });
        done.store(true, Relaxed);
        forks.unwrap();
    });
}

#[test]
fn refused_memory_is_an_error() {
    let check = || {
        for resource in [libc::RLIMIT_AS, libc::RLIMIT_NOFILE] {
            for len in [6, LARGE] {
                let (heap, bytes) = (Heap::default(), returning(5, len));
                let install = || heap.install([Piece { bytes: &bytes, align: 16, fixups: [] }]);
                assert!(matches!(without(resource, install), Err(HeapError::System(_))));
                assert_eq!(run(install().unwrap().0.address()), 5);
            }
        }
    };
    fork(check, || {});
}

#[test]
fn bad_pieces_are_errors() {
    let heap = Heap::default();
    let error = |piece| heap.install([piece]).err().unwrap().to_string();
    let to = Destination::Piece(0);
    for align in [0, 3, 2 * MAX_ALIGN] {
        assert!(error(Piece { align, ..jump_to(to) }).contains("alignment"));
    }
    assert!(error(Piece { bytes: &JUMP[..4], ..jump_to(to) }).contains("past its end"));
    assert!(error(jump_to(Destination::Piece(1))).contains("not there"));

    let bytes = vec![0; LARGE];
    let pieces = std::iter::repeat_n(Piece { bytes: &bytes, align: 1, fixups: [] }, 2048);
    assert!(matches!(heap.install(pieces), Err(HeapError::TooLarge)));
}

/// Makes the function in `code` jump to the one in `to`.
fn redirect(code: &Allocation, to: &Allocation) -> Result<[u8; 5], HeapError> {
    // SAFETY: the first five bytes are one instruction, and both functions have one type.
    unsafe { code.patch(&Held::lock(), 0, code.jump(0, to.address())?) }
}

#[test]
fn a_patch_replaces_one_instruction() {
    let heap = Heap::default();
    for len in [32, LARGE] {
        let code = constant(&heap, 1, len);
        let piece = Piece { bytes: &returning(2, 6), align: 16, fixups: [] };
        let to = heap.install_near(Some(code.address()), [piece]).unwrap().0;
        assert_eq!(redirect(&code, &to).unwrap(), returning(1, 6)[..5]);
        assert_eq!((run(code.address()), &code.bytes()[5..]), (2, &returning(1, len)[5..]));
        for offset in [12, len] {
            // SAFETY: the patch is refused.
            let outcome = unsafe { code.patch(&Held::lock(), offset, JUMP) };
            assert!(matches!(outcome, Err(HeapError::BadPatch(_))));
        }
        assert!(matches!(code.jump(0, code.address() - (3 << 30)), Err(HeapError::BadPatch(_))));
    }
}

#[test]
fn code_is_placed_within_reach_when_asked() {
    let heap = Heap::default();
    let near = constant(&heap, 1, 6).address() - (1 << 40);
    for len in [6, LARGE] {
        let piece = Piece { bytes: &returning(2, len), align: 16, fixups: [] };
        let code = heap.install_near(Some(near), [piece]).unwrap().0;
        assert!(code.address().abs_diff(near) < 1 << 31 && run(code.address()) == 2);
    }
}

#[test]
fn a_budget_counts_what_is_installed() {
    let heap = Heap::with_budget(Some(LARGE + 64));
    let (large, _small) = (constant(&heap, 1, LARGE), constant(&heap, 2, 48));
    let refused = try_constant(&heap, 3, 32).err().unwrap().to_string();
    assert_eq!(
        refused,
        "32 more bytes of code would exceed the budget of 1048640, of which 1048624 are in use"
    );
    drop(large);
    assert_eq!((heap.used(), run(constant(&heap, 3, 32).address())), (48, 3));
}

#[test]
fn code_that_a_fork_could_not_copy_is_copied_before_it_is_patched() {
    let check = || {
        let heap = Heap::default();
        let [code, to] = [1, 2].map(|value| constant(&heap, value, 6));
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call touches only `limit`.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        let child = || {
            assert!(matches!(redirect(&code, &to), Err(HeapError::System(_))));
            // SAFETY: likewise.
            unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) };
            redirect(&code, &to).unwrap();
            assert_eq!(run(code.address()), 2);
        };
        without(libc::RLIMIT_NOFILE, || fork(child, || {}));
        assert_eq!(run(code.address()), 1);
    };
    fork(check, || {});
}
