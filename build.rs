//! Puts the functions that a running daemon uses side by side in the release binary, and those of
//! one `check` after them.
//!
//! The kernel maps a program's code 64 KiB at a time. Scattered among the rest, a third of the
//! code keeps nearly all of it resident. `scripts/hot-code` writes the list; a name that has gone
//! stale matches nothing and only costs memory.

use std::path::Path;
use std::{env, fs, io};

const LIST: &str = "packaging/hot-code.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    let variable = |name| env::var(name).unwrap_or_default();
    // The tracer reads registers, which differ with the processor.
    println!("cargo::rustc-check-cfg=cfg(has_tracer)");
    if variable("CARGO_CFG_TARGET_OS") == "linux"
        && ["x86_64", "aarch64"].contains(&variable("CARGO_CFG_TARGET_ARCH").as_str())
    {
        println!("cargo::rustc-cfg=has_tracer");
    }
    // lld and GNU ld take this script. A linker of the user's own choice, such as mold, may not.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty()
        || ["fuse-ld", "ld-path", "linker"]
            .iter()
            .any(|flag| variable("CARGO_ENCODED_RUSTFLAGS").contains(flag));
    if variable("PROFILE") != "release"
        || variable("CARGO_CFG_TARGET_OS") != "linux"
        || has_own_linker
    {
        return Ok(());
    }
    let list = fs::read_to_string(LIST)?;
    let group = |names: &str| {
        let names = names.lines().filter(|line| !line.starts_with('#'));
        let sections: String =
            names.map(|name| format!(".text.{name} .text.unlikely.{name}\n")).collect();
        format!("*({sections})\n")
    };
    let groups: String = list.split("\n\n").map(group).collect();
    let script = Path::new(&variable("OUT_DIR")).join("hot-code.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{ {groups} }} }} INSERT BEFORE .text;\n"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
