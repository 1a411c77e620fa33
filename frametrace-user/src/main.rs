fn main() -> std::process::ExitCode {
    frametrace::cli::main()
}
