//! Writes a List in the layout that kubectl gives it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::PrettyFormatter;

use crate::fleet::Sink;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

pub struct Writer {
    file: BufWriter<File>,
    format: Format,
    is_empty: bool,
}

impl Writer {
    pub fn create(path: &Path, format: Format) -> anyhow::Result<Self> {
        let mut file = BufWriter::new(File::create(path)?);
        file.write_all(match format {
            Format::Yaml => b"apiVersion: v1\nitems:\n",
            Format::Json => b"{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n",
        })?;
        Ok(Self { file, format, is_empty: true })
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.file.write_all(match self.format {
            Format::Yaml => b"kind: List\nmetadata:\n  resourceVersion: \"\"\n",
            Format::Json => b"\n    ],\n    \"kind\": \"List\"\n}\n",
        })?;
        Ok(self.file.flush()?)
    }
}

impl Sink for Writer {
    /// An object as an item of the list.
    fn render(&self, object: &Value) -> anyhow::Result<String> {
        if self.format == Format::Yaml {
            return Ok(serde_saphyr::to_string(&[object].as_slice())?);
        }
        let mut json = Vec::new();
        object
            .serialize(&mut serde_json::Serializer::with_formatter(&mut json, PrettyFormatter::with_indent(b"    ")))?;
        Ok(format!("        {}", String::from_utf8(json)?.replace('\n', "\n        ")))
    }

    fn put(&mut self, text: &str) -> anyhow::Result<()> {
        if self.format == Format::Json && !std::mem::take(&mut self.is_empty) {
            self.file.write_all(b",\n")?;
        }
        Ok(self.file.write_all(text.as_bytes())?)
    }
}
