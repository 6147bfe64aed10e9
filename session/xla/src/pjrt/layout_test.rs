//! Our declarations against the plugin's header.

use std::fmt::Write;
use std::process::Command;

use super::abi;
use crate::Plugin;

#[test]
#[ignore = "needs the CPU plugin and a C++ compiler"]
fn every_field_and_function_is_where_the_header_has_it() {
    let header = Plugin::Cpu.folder().unwrap().join("pjrt_c_api.h");
    let mut source = format!("#include \"{}\"\n", header.display());
    let mut expect = |claim: String| writeln!(source, "static_assert({claim}, \"{claim}\");").unwrap();
    for (name, fields) in [abi::FIXED_LAYOUTS, abi::OTHER_LAYOUTS, abi::CALL_LAYOUTS].concat() {
        for (field, offset) in fields {
            expect(format!("offsetof({name}, {}) == {offset}", field.trim_start_matches("r#")));
        }
    }
    for (function, position) in abi::POSITIONS {
        expect(format!("offsetof(PJRT_Api, {function}) == {}", size_of::<abi::Api>() + position * size_of::<usize>()));
    }
    expect(format!(
        "offsetof(PJRT_Api, pjrt_api_version.minor_version) == {}",
        std::mem::offset_of!(abi::Api, minor_version)
    ));
    expect(format!("sizeof(PJRT_NamedValue) == {}", size_of::<abi::NamedValue>()));
    expect(format!("PJRT_NamedValue_kInt64 == {} && PJRT_NamedValue_kInt64List == {}", abi::INTEGER, abi::INTEGERS));
    expect(format!("PJRT_HostBufferSemantics_kImmutableOnlyDuringCall == {}", abi::COPY_AT_ONCE));
    expect(format!("PJRT_HostBufferSemantics_kImmutableZeroCopy == {}", abi::SHARE_IF_POSSIBLE));
    let file = tempfile::Builder::new().suffix(".cc").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let compiler = Command::new("c++").arg("-fsyntax-only").arg(file.path()).output().unwrap();
    assert!(compiler.status.success(), "{}", String::from_utf8_lossy(&compiler.stderr));
}
