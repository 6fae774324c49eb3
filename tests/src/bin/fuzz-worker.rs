//! The child process in which the tests judge generated cases.

fn main() -> std::io::Result<()> {
    davit_tests::fuzz::serve()
}
