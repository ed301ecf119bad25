#![no_main]
libfuzzer_sys::fuzz_target!(|text: &str| osstream_properties::json(text));
