//! Takes clang's offload bundles apart, which hold one code object for each of several GPUs.

use std::io::Read;

use bytes::{Buf, Bytes, TryGetError};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const MAX_ENTRIES: u64 = 1024;

/// The most that a bundle or a debug section may unpack to.
pub(super) const MAX_UNPACKED_BYTES: u64 = 2 << 30;

/// The GPU entries of `file`, or `None` if it is no bundle.
pub(super) fn entries(file: &Bytes) -> Result<Option<Vec<Bytes>>, String> {
    let bundle = match file.strip_prefix(COMPRESSED_MAGIC) {
        Some(rest) => unpack(rest)?,
        None if file.starts_with(MAGIC) => file.clone(),
        None => return Ok(None),
    };
    split(&bundle).map(Some).ok_or_else(|| "the offload bundle is damaged or cut off".to_owned())
}

fn split(bundle: &Bytes) -> Option<Vec<Bytes>> {
    let mut table = bundle.strip_prefix(MAGIC)?;
    let count = table.try_get_u64_le().ok().filter(|&count| count <= MAX_ENTRIES)?;
    let mut entries = Vec::new();
    for _ in 0..count {
        let mut field = || usize::try_from(table.try_get_u64_le().ok()?).ok();
        let (offset, size, name_length) = (field()?, field()?, field()?);
        let name = table.split_off(..name_length)?;
        if String::from_utf8_lossy(name).contains("-amdgcn-") {
            entries.push(bundle.slice_ref(bundle.get(offset..)?.get(..size)?));
        }
    }
    Some(entries)
}

fn unpack(mut data: &[u8]) -> Result<Bytes, String> {
    let cut_off = |_: TryGetError| "the compressed offload bundle is cut off";
    let (version, method) =
        (data.try_get_u16_le().map_err(cut_off)?, data.try_get_u16_le().map_err(cut_off)?);
    // Later versions put the packed size in front of the unpacked one.
    let size = match version {
        1 => data.try_get_uint_le(4),
        2 => data.try_get_uint_le(4).and(data.try_get_uint_le(4)),
        3 => data.try_get_uint_le(8).and(data.try_get_uint_le(8)),
        _ => return Err(format!("compressed offload bundle of unknown version {version}")),
    };
    let size = size.map_err(cut_off)?;
    let _hash = data.try_get_u64_le().map_err(cut_off)?;
    if size > MAX_UNPACKED_BYTES {
        return Err(format!("the offload bundle unpacks to more than {} GiB", MAX_UNPACKED_BYTES >> 30));
    }
    let mut bundle = Vec::new();
    let read = match method {
        0 => flate2::bufread::ZlibDecoder::new(data).take(size).read_to_end(&mut bundle),
        1 => zstd::Decoder::with_buffer(data).and_then(|zstd| zstd.take(size).read_to_end(&mut bundle)),
        _ => return Err(format!("offload bundle with unknown compression method {method}")),
    };
    read.map_err(|error| format!("the compressed offload bundle is damaged: {error}"))?;
    Ok(bundle.into())
}

#[cfg(test)]
pub(super) mod tests {
    use bytes::BufMut;

    use super::*;

    /// A bundle with an empty entry for the host, and `objects`.
    pub fn bundle(objects: &[&[u8]]) -> Vec<u8> {
        let gpus = objects.iter().map(|&object| ("hipv4-amdgcn-amd-amdhsa--gfx", object));
        let mut file = MAGIC.to_vec();
        let mut contents = Vec::new();
        file.put_u64_le(1 + objects.len() as u64);
        for (name, object) in [("host-x86_64-unknown-linux", &[][..])].into_iter().chain(gpus) {
            for field in [256 + contents.len(), object.len(), name.len()] {
                file.put_u64_le(field as u64);
            }
            file.put_slice(name.as_bytes());
            contents.put_slice(object);
        }
        file.resize(256, 0);
        [file, contents].concat()
    }

    fn compressed(plain: &[u8], version: u16) -> Vec<u8> {
        let mut packed = Vec::new();
        match version {
            1 => drop(flate2::read::ZlibEncoder::new(plain, Default::default()).read_to_end(&mut packed)),
            _ => packed = zstd::encode_all(plain, 1).unwrap(),
        }
        let mut file = COMPRESSED_MAGIC.to_vec();
        file.put_u16_le(version);
        file.put_u16_le((version > 1).into());
        let width = if version == 3 { 8 } else { 4 };
        if version > 1 {
            file.put_uint_le((16 + 2 * width + packed.len()) as u64, width);
        }
        file.put_uint_le(plain.len() as u64, width);
        file.put_u64_le(0);
        [file, packed, vec![0; 9]].concat()
    }

    fn forms() -> [Vec<u8>; 4] {
        let plain = bundle(&[b"one", b"two"]);
        [compressed(&plain, 1), compressed(&plain, 2), compressed(&plain, 3), plain]
    }

    #[test]
    fn every_form_gives_the_gpu_entries() {
        for file in forms() {
            assert_eq!(entries(&file.into()), Ok(Some(vec!["one".into(), "two".into()])));
        }
        assert_eq!(entries(&"\x7fELF".into()), Ok(None));
    }

    #[test]
    fn damage_gives_a_line_of_text_or_entries() {
        let mut rng = fastrand::Rng::with_seed(3);
        for mut file in std::iter::repeat_n(forms(), 300).flatten() {
            let at = rng.usize(..file.len());
            file[at] = rng.u8(..);
            file.truncate(rng.usize(..2 * file.len()));
            match entries(&file.into()) {
                Ok(found) => assert!(found.is_none_or(|entries| entries.len() <= 3)),
                Err(cause) => assert!(cause.contains("offload bundle"), "{cause}"),
            }
        }
    }
}
