//! Encodes Parquet's RLE/bit-packing hybrid, which stores levels and dictionary indices.

const GROUP: usize = 8;

/// The maximum number of groups in a bit-packed run, so that its header is one byte, as in
/// parquet-java.
const MAX_GROUPS: usize = 63;

/// Appends the hybrid encoding of `values`. Each value must fit into `width` bits, from 1 to 32.
pub(super) fn encode(mut values: &[u32], width: u32, output: &mut Vec<u8>) {
    let is_run = |group: &[u32]| {
        group.len() == GROUP
            && group.iter().fold(0, |differences, value| differences | (value ^ group[0])) == 0
    };
    while let Some(&first) = values.first() {
        let mixed =
            values.chunks(GROUP).take(MAX_GROUPS).take_while(|group| !is_run(group)).count();
        let length = if mixed == 0 {
            let length = values.iter().take_while(|value| **value == first).count();
            run(first, length, width, output);
            length
        } else {
            let length = values.len().min(mixed * GROUP);
            output.push((mixed << 1 | 1) as u8);
            // Pad an incomplete final group with zeros.
            let end = output.len() + mixed * width as usize;
            pack(&values[..length], width, output);
            output.resize(end, 0);
            length
        };
        values = &values[length..];
    }
}

/// Appends an RLE run that repeats `value` `length` times.
pub(super) fn run(value: u32, length: usize, width: u32, output: &mut Vec<u8>) {
    let mut header = length << 1;
    while header >= 0x80 {
        output.push(header as u8 | 0x80);
        header >>= 7;
    }
    output.push(header as u8);
    output.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// Appends bit-packed values, followed by up to four extra zero bytes that the caller must trim.
fn pack(values: &[u32], width: u32, output: &mut Vec<u8>) {
    let mut pending = 0_u64;
    let mut bits = 0;
    for value in values {
        pending |= u64::from(*value) << bits;
        bits += width;
        if bits >= 32 {
            output.extend_from_slice(&(pending as u32).to_le_bytes());
            (pending, bits) = (pending >> 32, bits - 32);
        }
    }
    output.extend_from_slice(&(pending as u32).to_le_bytes());
}
