//! The generated `sidelock.v1` messages and gRPC stubs.

// prost drops the indentation of lists in the protos' comments.
#![allow(clippy::doc_lazy_continuation)]

use std::marker::PhantomData;

use tonic::codec::BufferSettings;
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

tonic::include_proto!("sidelock.v1");

/// The encoded descriptors of the protos and of everything they import.
#[cfg(feature = "server")]
pub(crate) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// tonic's usual 8 KiB for each stream would be most of the memory that an open `Hold` takes.
const BUFFER_BYTES: usize = 256;
const FLUSH_BYTES: usize = 32 * 1024;

#[derive(Default)]
struct SmallCodec<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent, Received> tonic::codec::Codec for SmallCodec<Sent, Received>
where
    Sent: prost::Message + Send + 'static,
    Received: prost::Message + Default + Send + 'static,
{
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = ProstDecoder<Received>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstCodec::<Sent, Received>::raw_encoder(BufferSettings::new(BUFFER_BYTES, FLUSH_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstCodec::<Sent, Received>::raw_decoder(BufferSettings::new(BUFFER_BYTES, FLUSH_BYTES))
    }
}
