#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolberth_operator::sets::check_any_descriptors(input));
