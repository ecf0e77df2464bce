#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolberth_gateway::fuzzing::answer(input));
