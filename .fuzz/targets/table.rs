#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolberth_table::stream::check_any_stream(input));
