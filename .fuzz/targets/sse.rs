#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolberth_outbound::sse::check_any_stream(input));
