//! Threads that run compiled atomic operations at once.

use crate::*;

const THREADS: u64 = 4;
const ROUNDS: u64 = 50_000;

#[test]
fn no_update_is_lost() {
    // Each thread owns one bit of the flags, which it must always find as it left it.
    let source = "func hammer(p: ptr, rounds: i64, bit: i8) {
        entry:
            narrow = ptr_add p, 8
            exchanged = ptr_add p, 16
            flags = ptr_add p, 24
            lock = ptr_add p, 32
            others = not bit
            jump head
        head:
            left = phi entry: rounds, locked: less
            _ = atomic_add p, 3:i64
            before = atomic_sub narrow, 1:i16
            store [p + 48], before, volatile
            a = atomic_or flags, bit
            b = atomic_xor flags, bit
            _ = atomic_xor flags, bit
            c = atomic_and flags, others
            set = and b, c
            clear = not a
            kept = and set, clear
            lost = and kept, bit
            is_lost = icmp eq lost, 0
            trap_if is_lost, user1
            jump retry
        retry:
            seen = atomic_load.i32 exchanged
            next = add seen, 1
            found = atomic_cas exchanged, seen, next
            is_stale = icmp ne found, seen
            branch is_stale, retry, wait
        wait:
            is_held = atomic_swap lock, 1:i32
            branch is_held, wait, locked
        locked:
            plain = load.i64 [p + 40]
            more = add plain, 1
            store [p + 40], more
            atomic_store lock, 0:i32
            less = sub left, 1
            branch less, head, done
        done:
            ret
        }";
    let (hammer, mut words) = (compile_text(&jit(), source).unwrap().find("hammer").unwrap(), [0u64; 7]);
    let (hammer, address) = (&hammer, words.as_mut_ptr() as u64);
    std::thread::scope(|scope| {
        (0..THREADS).for_each(|n| _ = scope.spawn(move || call(hammer, &[address, ROUNDS, 1 << n]).unwrap()));
    });
    let total = THREADS * ROUNDS;
    assert_eq!(words[..6], [3 * total, total.wrapping_neg() & 0xffff, total, 0, 0, total]);
}
