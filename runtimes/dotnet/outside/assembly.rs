//! An assembly's methods: their names, their lines, and the P/Invokes that they call.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use seamsan_wire::ManagedFrame;

use super::il::Body;
use super::metadata::{IMPL_MAP, MEMBER_REF, METHOD_DEF, Metadata, NESTED_CLASS, TYPE_DEF, Token};
use super::pdb::Pdb;
use super::pe::Image;
use super::request::Survey;
use crate::mapped::Mapped;
use crate::modules::{Identity, identity};

/// How the debug records start that name a PDB, and that hold one.
const CODE_VIEW: &[u8] = b"RSDS";
const EMBEDDED: &[u8] = b"MPDB";
const PDB_ID_SIZE: usize = 16;
/// A damaged file must not use up the memory.
const MAX_PDB_SIZE: u64 = 1 << 30;
/// Deeper nesting is a cycle.
const MAX_NESTING: usize = 16;

pub struct Files {
    assembly: Mapped,
    pdb: Option<Vec<u8>>,
}

impl Files {
    pub fn open(path: &Path) -> Option<Arc<Self>> {
        static OPENED: LazyLock<Mutex<HashMap<Identity, Arc<Files>>>> = LazyLock::new(Mutex::default);
        let key = identity(path.metadata().ok().filter(|metadata| metadata.is_file())?);
        let opened = || OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(files) = opened().get(&key) {
            return Some(files.clone());
        }
        let assembly = Mapped::new(&File::open(path).ok()?).ok()?;
        let pdb = read_pdb(path, &Image::parse(&assembly)?);
        Some(opened().entry(key).or_insert(Arc::new(Self { assembly, pdb })).clone())
    }
}

fn read_pdb(assembly: &Path, image: &Image) -> Option<Vec<u8>> {
    let beside = Some(assembly.with_extension("pdb")).filter(|path| path.is_file());
    let source: Box<dyn Read> = match image.debug_record(EMBEDDED) {
        Some(record) => Box::new(flate2::read::DeflateDecoder::new(record.at(size_of::<u32>())?.0)),
        None => Box::new(File::open(beside?).ok()?),
    };
    let mut pdb = Vec::new();
    source.take(MAX_PDB_SIZE).read_to_end(&mut pdb).ok().map(|_| pdb)
}

pub struct Assembly<'a> {
    image: Image<'a>,
    pub metadata: Metadata<'a>,
    pdb: Option<Pdb<'a>>,
}

impl<'a> Assembly<'a> {
    pub fn parse(files: &'a Files) -> Option<Self> {
        let image = Image::parse(&files.assembly)?;
        let id = image.debug_record(CODE_VIEW).and_then(|mut record| record.take(PDB_ID_SIZE));
        let pdb = files.pdb.as_deref().zip(id).and_then(|(pdb, id)| Pdb::parse(pdb, id));
        Some(Self { metadata: Metadata::parse(image.metadata()?)?, image, pdb })
    }

    fn body(&self, method: Token) -> Body {
        self.metadata.number(method, 0).and_then(|address| Body::parse(self.image.at(address)?)).unwrap_or_default()
    }

    /// Whether a method is a P/Invoke, or one of the class library's that allocate or free native memory.
    fn is_native(&self, method: Token) -> Option<bool> {
        const P_INVOKE: usize = 0x2000;
        Some(match method.table {
            METHOD_DEF => self.metadata.number(method, 2)? & P_INVOKE != 0,
            MEMBER_REF => {
                let (_, class) = self.metadata.type_name(self.metadata.target(method, 0)?)?;
                let name = self.metadata.text(method, 1)?;
                matches!(class, "Marshal" | "NativeMemory")
                    && ["Alloc", "Realloc", "Free", "StringTo"].iter().any(|part| name.contains(part))
            }
            _ => false,
        })
    }

    pub fn survey(&self) -> Option<Survey> {
        let sources = self.pdb.as_ref()?.sources();
        let calls_native = |&method: &Token| {
            self.body(method).calls.into_iter().any(|(_, callee)| self.is_native(callee) == Some(true))
        };
        Some(Survey {
            sources,
            native_callers: self.metadata.rows(METHOD_DEF).filter(calls_native).map(Into::into).collect(),
        })
    }

    /// Such as `System.Runtime.InteropServices.Marshal.AllocHGlobal`.
    fn name(&self, method: Token) -> Option<String> {
        let metadata = &self.metadata;
        let class =
            metadata.rows(TYPE_DEF).find(|&it| metadata.owned(it, 5).is_some_and(|it| it.contains(&method.row)));
        let enclosing = |&inner: &Token| metadata.target(metadata.referring(NESTED_CLASS, 0, inner).next()?, 1);
        let mut parts = vec![metadata.text(method, 3)?];
        for class in std::iter::successors(class, enclosing).take(MAX_NESTING) {
            let (namespace, name) = metadata.type_name(class)?;
            parts.extend([name, namespace].into_iter().filter(|part| !part.is_empty()));
        }
        parts.reverse();
        Some(parts.join("."))
    }

    pub fn frame(&self, method: u32, offset: Option<u32>) -> Option<ManagedFrame> {
        let method = Some(Token::from(method)).filter(|method| method.table == METHOD_DEF)?;
        let (file, line) = self.pdb.as_ref().and_then(|pdb| pdb.line(method, offset.unwrap_or(0) as usize)).unzip();
        let language = match file.as_deref().and_then(|file| file.rsplit('.').next()) {
            Some("fs" | "fsx") => "f#",
            Some("vb") => "vb",
            _ => "c#",
        };
        let (language, function, file) = (language.into(), self.name(method)?, file.map(String::into_bytes));
        Some(ManagedFrame { language, function, file, line, ..ManagedFrame::default() })
    }

    /// The declaration of a function that a method calls. It may call several, as for several systems.
    pub fn p_invoke(&self, method: u32, offset: Option<u32>, mapped: &[u32], function: &str) -> Option<Token> {
        let imports = self.metadata.rows(IMPL_MAP).filter(|&import| self.metadata.text(import, 2) == Some(function));
        let declarations: Vec<_> = imports.filter_map(|import| self.metadata.target(import, 1)).collect();
        let mut body = self.body(method.into());
        body.calls.retain(|(_, callee)| declarations.contains(callee));
        body.callee_at(offset, mapped)
    }
}
