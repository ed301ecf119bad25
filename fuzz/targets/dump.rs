#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| osstream_properties::dump(bytes));
