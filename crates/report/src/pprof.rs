//! The held memory in pprof's format, which `go tool pprof`, Speedscope and Pyroscope read.

use std::collections::HashMap;
use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use prost::Message;

use crate::wording::printable;
use crate::{Frame, Report};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: HashMap<String, u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<(u64, u64), u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> u64 {
        let table = &mut self.profile.strings;
        *self.strings.entry(printable(text)).or_insert_with_key(|text| {
            table.push(text.clone());
            table.len() as u64 - 1
        })
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        let name = self.string(frame.name().unwrap_or("??"));
        let file = self.string(frame.file.as_deref().or(frame.module.as_deref()).unwrap_or_default());
        let Profile { functions, locations, .. } = &mut self.profile;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            functions.push(Function { id: functions.len() as u64 + 1, name, file });
            functions.len() as u64
        });
        let line = frame.line.unwrap_or(0).into();
        *self.locations.entry((function, line)).or_insert_with(|| {
            locations.push(Location { id: locations.len() as u64 + 1, lines: vec![Line { function, line }] });
            locations.len() as u64
        })
    }
}

pub fn pprof(report: &Report) -> Vec<u8> {
    let mut builder = Builder::default();
    // The format wants the empty string first.
    builder.string("");
    for (name, unit) in [("inuse_objects", "count"), ("inuse_space", "bytes")] {
        let kind = ValueType { name: builder.string(name), unit: builder.string(unit) };
        builder.profile.sample_types.push(kind);
    }
    for profile in &report.memory {
        for site in profile.sites.iter().filter(|site| site.bytes > 0) {
            let locations = site.stack.iter().map(|frame| builder.location(frame)).collect();
            builder.profile.samples.push(Sample { locations, values: vec![site.blocks, site.bytes] });
        }
        let others = Frame { function: Some("(smaller sites)".into()), ..Frame::default() };
        let locations = vec![builder.location(&others)];
        builder.profile.samples.push(Sample { locations, values: vec![0, profile.bytes_of_other_sites()] });
    }
    let mut file = GzEncoder::new(Vec::new(), Compression::default());
    file.write_all(&builder.profile.encode_to_vec()).and_then(|()| file.finish()).expect("a vector takes any bytes")
}
