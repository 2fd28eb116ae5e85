//! Finds a function's or a variable's entry in a module's DWARF. For a function, only its unit is read.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, DwTag, DwarfSections, SectionId, UnitOffset};
use object::{Object, ObjectSection};

use super::debug_files;
use crate::elf::Elf;
use crate::mapped::Mapped;
use crate::modules::ModuleFile;

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type Dwarf<'a> = gimli::Dwarf<Bytes<'a>>;
type Unit<'a> = gimli::Unit<Bytes<'a>>;

/// The largest sections, which say nothing of types.
const UNNEEDED: [SectionId; 4] =
    [SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugMacro, SectionId::DebugMacinfo];

enum Section {
    InFile(Rc<Mapped>, Range<usize>),
    Inflated(Vec<u8>),
}

impl Section {
    fn bytes(&self) -> Bytes<'_> {
        let bytes = match self {
            Self::InFile(file, range) => file.get(range.clone()).unwrap_or_default(),
            Self::Inflated(bytes) => bytes,
        };
        Bytes::new(bytes, gimli::LittleEndian)
    }
}

fn sections_of(file: Mapped) -> Option<DwarfSections<Section>> {
    let file = Rc::new(file);
    let elf = Elf::parse(&file)?;
    let read = |id: SectionId| {
        let section = elf.file.section_by_name(id.name()).filter(|_| !UNNEEDED.contains(&id))?;
        Some(match (section.uncompressed_data().ok()?, section.file_range()?) {
            (std::borrow::Cow::Owned(bytes), _) => Section::Inflated(bytes),
            (bytes, (start, _)) => Section::InFile(file.clone(), start as usize..start as usize + bytes.len()),
        })
    };
    DwarfSections::load(|id| Ok::<_, ()>(read(id).unwrap_or(Section::Inflated(Vec::new())))).ok()
}

pub struct DebugInfo {
    sections: DwarfSections<Section>,
    supplement: Option<DwarfSections<Section>>,
    index: Index,
}

#[derive(Default)]
struct Index {
    /// In order of address.
    units: Vec<(Range<u64>, DebugInfoOffset)>,
    /// Each unit was asked for its addresses. Before that they come from a table, which clang leaves out.
    is_complete: bool,
    /// For the units that were read, their functions by the start of each piece.
    functions: HashMap<DebugInfoOffset, HashMap<u64, UnitOffset>>,
    /// By address, once one was asked for.
    variables: Option<HashMap<u64, (DebugInfoOffset, UnitOffset)>>,
}

impl DebugInfo {
    pub fn load(module: &ModuleFile) -> Option<Self> {
        let path = debug_files::find(module)?;
        let file = Mapped::open(&path).ok()?;
        let supplement = debug_files::supplement(&Elf::parse(&file)?, &path);
        let supplement = supplement.and_then(|path| sections_of(Mapped::open(&path).ok()?));
        let sections = sections_of(file)?;
        let units = listed_ranges(&sections.borrow(Section::bytes)).unwrap_or_default();
        Some(Self { sections, supplement, index: Index { units, ..Index::default() } })
    }

    /// Shows `read` the function that starts at an address.
    pub fn with_function<T>(&mut self, address: u64, read: impl FnOnce(Entry) -> Option<T>) -> Option<T> {
        let dwarf = self.sections.borrow_with_sup(self.supplement.as_ref(), Section::bytes);
        let start = self.index.unit_at(address, &dwarf)?;
        let unit = Rc::new(dwarf.unit(dwarf.unit_header(start).ok()?).ok()?);
        let functions = self.index.functions.entry(start).or_insert_with(|| functions_in(&dwarf, &unit));
        let entry = unit.entry(*functions.get(&address)?).ok()?;
        read(Entry { dwarf: &dwarf, others: &RefCell::default(), unit, entry, supplement: dwarf.sup() })
    }

    /// The line of the last statement that starts exactly at an address.
    pub fn statement_at(&mut self, address: u64) -> Option<u32> {
        let dwarf = self.sections.borrow_with_sup(self.supplement.as_ref(), Section::bytes);
        let start = self.index.unit_at(address, &dwarf)?;
        let mut rows = dwarf.unit(dwarf.unit_header(start).ok()?).ok()?.line_program?.rows();
        let mut line = None;
        while let Ok(Some((_, row))) = rows.next_row() {
            if row.address() == address && row.is_stmt() && !row.end_sequence() {
                line = row.line();
            }
        }
        line?.get().try_into().ok()
    }

    /// Shows `read` the root of each unit.
    pub fn for_each_unit(&self, mut read: impl FnMut(Entry)) {
        let dwarf = self.sections.borrow_with_sup(self.supplement.as_ref(), Section::bytes);
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let Ok(unit) = dwarf.unit(header).map(Rc::new) else { continue };
            let Ok(entry) = unit.entry(unit.header.root_offset()) else { continue };
            read(Entry { dwarf: &dwarf, others: &RefCell::default(), unit, entry, supplement: dwarf.sup() });
        }
    }

    /// The same as `with_function` for a variable with a fixed address.
    pub fn with_variable<T>(&mut self, address: u64, read: impl FnOnce(Entry) -> Option<T>) -> Option<T> {
        let dwarf = self.sections.borrow_with_sup(self.supplement.as_ref(), Section::bytes);
        let &(start, offset) = self.index.variables.get_or_insert_with(|| variables_in(&dwarf)).get(&address)?;
        let unit = Rc::new(dwarf.unit(dwarf.unit_header(start).ok()?).ok()?);
        let entry = unit.entry(offset).ok()?;
        read(Entry { dwarf: &dwarf, others: &RefCell::default(), unit, entry, supplement: dwarf.sup() })
    }
}

impl Index {
    fn unit_at(&mut self, address: u64, dwarf: &Dwarf) -> Option<DebugInfoOffset> {
        let before = self.units[..self.units.partition_point(|(range, _)| range.start <= address)].last();
        let found = before.filter(|(range, _)| range.contains(&address)).map(|&(_, unit)| unit);
        if found.is_some() || std::mem::replace(&mut self.is_complete, true) {
            return found;
        }
        let listed: std::collections::HashSet<_> = self.units.iter().map(|&(_, unit)| unit).collect();
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let Some(start) = header.debug_info_offset().filter(|start| !listed.contains(start)) else { continue };
            let Ok(mut ranges) = dwarf.unit(header).and_then(|unit| dwarf.unit_ranges(&unit)) else { continue };
            while let Ok(Some(range)) = ranges.next() {
                self.units.extend(is_kept(range).then_some((range.begin..range.end, start)));
            }
        }
        self.units.sort_by_key(|(range, _)| range.start);
        self.unit_at(address, dwarf)
    }
}

/// The linker moves code that it has dropped to address zero.
fn is_kept(range: gimli::Range) -> bool {
    range.begin != 0 && range.begin < range.end
}

fn listed_ranges(dwarf: &Dwarf) -> gimli::Result<Vec<(Range<u64>, DebugInfoOffset)>> {
    let (mut all, mut headers) = (Vec::new(), dwarf.debug_aranges.headers());
    while let Some(header) = headers.next()? {
        let mut entries = header.entries();
        while let Some(range) = entries.next()?.map(|entry| entry.range()) {
            all.extend(is_kept(range).then_some((range.begin..range.end, header.debug_info_offset())));
        }
    }
    all.sort_by_key(|(range, _)| range.start);
    Ok(all)
}

fn functions_in(dwarf: &Dwarf, unit: &Unit) -> HashMap<u64, UnitOffset> {
    let (mut functions, mut entries) = (HashMap::new(), unit.entries());
    while let Ok(Some(entry)) = entries.next_dfs() {
        if entry.tag() == gimli::DW_TAG_subprogram
            && let Ok(mut ranges) = dwarf.die_ranges(unit, entry)
        {
            while let Ok(Some(range)) = ranges.next() {
                functions.insert(range.begin, entry.offset());
            }
        }
    }
    functions
}

fn variables_in(dwarf: &Dwarf) -> HashMap<u64, (DebugInfoOffset, UnitOffset)> {
    let (mut variables, mut headers) = (HashMap::new(), dwarf.units());
    while let Ok(Some(header)) = headers.next() {
        let Some((start, unit)) = header.debug_info_offset().zip(dwarf.unit(header).ok()) else { continue };
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            if entry.tag() == gimli::DW_TAG_variable
                && let Some(address) =
                    entry.attr_value(gimli::DW_AT_location).and_then(|it| fixed_address(dwarf, &unit, it))
            {
                variables.insert(address, (start, entry.offset()));
            }
        }
    }
    variables
}

fn fixed_address(dwarf: &Dwarf, unit: &Unit, location: AttributeValue<Bytes>) -> Option<u64> {
    if let Location::Address(address) = simple_location(dwarf, unit, location)? { Some(address) } else { None }
}

/// A place that one operation gives.
pub enum Location {
    Address(u64),
    FromFrameBase(i64),
    Register(gimli::Register),
    FromRegister(gimli::Register, i64),
    FrameTop,
}

fn simple_location(dwarf: &Dwarf, unit: &Unit, location: AttributeValue<Bytes>) -> Option<Location> {
    use gimli::Operation;
    let mut operations = location.exprloc_value()?.operations(unit.encoding());
    let operation = operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))?;
    Some(match operation {
        Operation::Address { address } => Location::Address(address),
        Operation::AddressIndex { index } => Location::Address(dwarf.address(unit, index).ok()?),
        Operation::FrameOffset { offset } => Location::FromFrameBase(offset),
        Operation::Register { register } => Location::Register(register),
        Operation::RegisterOffset { register, offset, .. } => Location::FromRegister(register, offset),
        Operation::CallFrameCFA => Location::FrameTop,
        _ => return None,
    })
}

/// One entry, from which its references can be followed into any unit.
#[derive(Clone)]
pub struct Entry<'a> {
    dwarf: &'a Dwarf<'a>,
    supplement: Option<&'a Dwarf<'a>>,
    /// The units that references have led to, each with the address of its file's `Dwarf`.
    others: &'a RefCell<Vec<(usize, Rc<Unit<'a>>)>>,
    unit: Rc<Unit<'a>>,
    entry: gimli::DebuggingInformationEntry<Bytes<'a>>,
}

impl<'a> Entry<'a> {
    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.entry.attr_value(name).is_some_and(|value| value != AttributeValue::Flag(false))
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        let value = self.entry.attr(name)?.raw_value();
        // DWARF 2 has a field's offset as an addition.
        let Some(expression) = value.exprloc_value() else { return value.udata_value() };
        let mut operations = expression.operations(self.unit.encoding());
        match (operations.next().ok()?, operations.next().ok()?) {
            (Some(gimli::Operation::PlusConstant { value }), None) => Some(value),
            _ => None,
        }
    }

    pub fn signed_number(&self, name: DwAt) -> Option<i64> {
        match self.entry.attr(name)?.raw_value() {
            AttributeValue::Sdata(number) => Some(number),
            value => value.udata_value().map(|number| number as i64),
        }
    }

    pub fn location(&self, name: DwAt) -> Option<Location> {
        simple_location(self.dwarf, &self.unit, self.entry.attr_value(name)?)
    }

    /// The code that it covers.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.dwarf.die_ranges(&self.unit, &self.entry) else { return Vec::new() };
        std::iter::from_fn(|| ranges.next().ok()?)
            .filter(|&range| is_kept(range))
            .map(|range| range.begin..range.end)
            .collect()
    }

    /// The file and the line of its declaration.
    pub fn declared(&self) -> Option<(String, u32)> {
        let header = self.unit.line_program.as_ref()?.header();
        let file = header.file(self.number(gimli::DW_AT_decl_file)?)?;
        let text =
            |value| self.dwarf.attr_string(&self.unit, value).ok().map(|text| text.to_string_lossy().into_owned());
        let parts = [
            self.unit.comp_dir.map(|it| it.to_string_lossy().into_owned()),
            file.directory(header).and_then(text),
            text(file.path_name()),
        ];
        let path = super::dwarf::tidy(&parts.into_iter().flatten().collect::<std::path::PathBuf>());
        Some((path.to_string_lossy().into_owned(), self.number(gimli::DW_AT_decl_line)?.try_into().ok()?))
    }

    pub fn name(&self) -> Option<String> {
        let text = self.dwarf.attr_string(&self.unit, self.entry.attr_value(gimli::DW_AT_name)?).ok()?;
        Some(text.to_string_lossy().into_owned())
    }

    pub fn language(&self) -> Option<gimli::DwLang> {
        let root = self.unit.entry(self.unit.header.root_offset()).ok()?;
        root.attr(gimli::DW_AT_language)?.u16_value().map(gimli::DwLang)
    }

    /// The compiler of its unit. GCC adds its options.
    pub fn producer(&self) -> Option<String> {
        let root = self.unit.entry(self.unit.header.root_offset()).ok()?;
        let text = self.dwarf.attr_string(&self.unit, root.attr_value(gimli::DW_AT_producer)?).ok()?;
        Some(text.to_string_lossy().into_owned())
    }

    pub fn children(&self) -> Vec<Self> {
        let mut all = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.entry.offset()))
            && let Ok(mut children) = tree.root().map(gimli::EntriesTreeNode::children)
        {
            while let Ok(Some(child)) = children.next() {
                all.push(Self { entry: child.entry().clone(), unit: self.unit.clone(), ..*self });
            }
        }
        all
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        let (dwarf, offset) = match self.entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => {
                return Some(Self { entry: self.unit.entry(offset).ok()?, unit: self.unit.clone(), ..*self });
            }
            AttributeValue::DebugInfoRef(offset) => (self.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => (self.supplement?, offset),
            _ => return None,
        };
        let unit = self.unit_holding(dwarf, offset)?;
        Some(Self { dwarf, entry: unit.entry(offset.to_unit_offset(&unit.header)?).ok()?, unit, ..*self })
    }

    fn unit_holding(&self, dwarf: &'a Dwarf<'a>, offset: DebugInfoOffset) -> Option<Rc<Unit<'a>>> {
        let (file, mut others) = (std::ptr::from_ref(dwarf) as usize, self.others.borrow_mut());
        let holds =
            |(owner, unit): &&(usize, Rc<Unit>)| *owner == file && offset.to_unit_offset(&unit.header).is_some();
        if let Some((_, unit)) = others.iter().find(holds) {
            return Some(unit.clone());
        }
        let mut headers = dwarf.units();
        let header = std::iter::from_fn(|| headers.next().ok()?).find(|it| offset.to_unit_offset(it).is_some())?;
        let unit = Rc::new(dwarf.unit(header).ok()?);
        others.push((file, unit.clone()));
        Some(unit)
    }
}
