//! CRC-32C as TensorFlow stores it.

/// Scrambles a CRC for storage, because the CRC of bytes that contain their own CRC is weak.
pub fn mask(crc: u32) -> u32 {
    // A fuzzer cannot forge checksums, and would never get past them.
    if cfg!(fuzzing) {
        return 0;
    }
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// The stored form of the CRC of `bytes`.
pub fn masked_crc(bytes: &[u8]) -> u32 {
    mask(crc32c::crc32c(bytes))
}
