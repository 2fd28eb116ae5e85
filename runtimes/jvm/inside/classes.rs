//! The names and lines of every method, copied when its class is prepared. They are needed where the JVM can't be
//! asked: inside `malloc`, in a signal handler, after a class is unloaded and after the JVM has ended.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::sync::atomic::Ordering::{Acquire, Release};

use once_cell::race::OnceBox;
use seamsan_host::ManagedFrame;
use seamsan_host::run::{self, Origin};
use seamsan_host::tables::{Kept, Table};

use super::jni::{Env, Field, Object};
use super::jvmti::Jvmti;
use super::request::{NATIVE_METHOD, Request};
use super::{ask, launch, source_map};

pub struct Class {
    /// Such as `java/lang/String`.
    pub name: Box<[u8]>,
    pub is_jdk: bool,
    file: Option<Box<[u8]>>,
    source_map: Option<Box<[u8]>>,
    /// Where it was loaded from, or its package, makes it own code even without a source.
    is_own_binary: bool,
    own_source: OnceBox<Option<Vec<u8>>>,
}

struct Method {
    class: &'static Class,
    name: Box<[u8]>,
    /// Each line with the bytecode index at which it starts, as `(index, line)`.
    lines: Box<[(u16, u16)]>,
}

static METHODS: Kept<Method> = Kept::new();
/// For each `jmethodID`, its method's number. A large program has a few times this many.
static NUMBERS: Table<{ 1 << 15 }> = Table::new();

/// A method's number, above a bytecode index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame(u64);

const IN_NATIVE_METHOD: u16 = u16::MAX;
const UNKNOWN_INDEX: u16 = u16::MAX - 1;

/// The fields that lead from a class to the path that it was loaded from.
struct Locations {
    /// A function before Java 25, and then a field.
    domain: Result<usize, Field>,
    steps: [Field; 3],
}

static LOCATIONS: OnceBox<Locations> = OnceBox::new();

pub fn learn_locations(env: Env) {
    let learn = || {
        let domain = match launch::jvm_module()?.export("JVM_GetProtectionDomain") {
            Some(function) => Ok(function),
            None => Err(env.field(c"java/lang/Class", c"protectionDomain", c"Ljava/security/ProtectionDomain;")?),
        };
        let steps = [
            env.field(c"java/security/ProtectionDomain", c"codesource", c"Ljava/security/CodeSource;")?,
            env.field(c"java/security/CodeSource", c"location", c"Ljava/net/URL;")?,
            env.field(c"java/net/URL", c"path", c"Ljava/lang/String;")?,
        ];
        LOCATIONS.set(Box::new(Locations { domain, steps })).ok()
    };
    learn();
}

fn location(env: Env, class: Object) -> Option<Vec<u8>> {
    let Locations { domain, steps } = LOCATIONS.get()?;
    let domain = match *domain {
        // SAFETY: the function takes a class and returns its protection domain.
        Ok(function) => Some(unsafe { env.call_native(function, class.handle()) }).filter(|domain| !domain.is_null()),
        Err(field) => env.object_field(class, field),
    };
    let path = steps.iter().try_fold(domain?, |object, &field| env.object_field(object, field))?;
    Some(env.text(path)).filter(|path| path.starts_with(b"/"))
}

/// Classes in a folder of the project are own. A jar there is as likely a dependency, so it must be named.
fn is_own_binary(name: &[u8], location: Option<Vec<u8>>) -> bool {
    let settings = run::settings();
    let is_package = |own: &[u8]| {
        let package = own.iter().map(|&byte| if byte == b'.' { b'/' } else { byte });
        name.get(own.len()) == Some(&b'/') && package.eq(name[..own.len()].iter().copied())
    };
    let named = settings.own.iter().enumerate().filter(|(_, own)| is_package(own));
    let is_named = named.inspect(|(index, _)| run::note_named(*index)).count() > 0;
    let is_own_location = |path: Vec<u8>| {
        run::origin_of_source(&path) == Origin::Own
            && (path.ends_with(b"/") || run::matching_names(&path, settings).next().is_some())
    };
    location.is_some_and(is_own_location) || is_named
}

/// Some of the JDK's classes have other loaders than the boot loader.
pub fn has_jdk_name(name: &[u8]) -> bool {
    [&b"java/"[..], b"jdk/", b"sun/"].iter().any(|prefix| name.starts_with(prefix))
}

/// Also makes the JVM create the methods' ids, without which it leaves their frames nameless.
pub fn record(env: Env, class: Object) -> Option<&'static Class> {
    let jvmti = Jvmti::get();
    let methods = jvmti.methods(class)?;
    let signature = jvmti.class_signature(class)?;
    let name = signature.strip_prefix(b"L")?.strip_suffix(b";")?;
    let is_jdk = has_jdk_name(name) || jvmti.is_boot_class(class);
    let file = jvmti.source_file(class);
    let class = &*Box::leak(Box::new(Class {
        name: name.into(),
        is_jdk,
        source_map: file.as_ref().filter(|file| language(file) == "kotlin").and_then(|_| jvmti.source_map(class)),
        file,
        is_own_binary: !is_jdk && is_own_binary(name, location(env, class)),
        own_source: OnceBox::new(),
    }));
    for id in methods {
        let lines = jvmti.lines(id).iter().map(|line| (line.start as u16, line.number as u16)).collect();
        let number = METHODS.add(Method { class, name: jvmti.method_name(id)?, lines })?;
        NUMBERS.value(id.number() as u64)?.store(number, Release);
    }
    Some(class)
}

fn language(file: &[u8]) -> &'static str {
    match file.rsplit(|&byte| byte == b'.').next() {
        Some(b"kt" | b"kts") => "kotlin",
        Some(b"scala") => "scala",
        Some(b"groovy") => "groovy",
        Some(b"clj" | b"cljc") => "clojure",
        _ => "java",
    }
}

fn package_of(class_name: &[u8]) -> &[u8] {
    &class_name[..class_name.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

/// A class file names only its source's base name, so the supervisor looks for that among the own folders.
fn find_own_source(package: &[u8], file: &[u8]) -> Option<Vec<u8>> {
    let settings = run::settings();
    let folders = [&settings.directory].into_iter().chain(settings.own.iter().filter(|name| name.starts_with(b"/")));
    let find =
        |folder: &Vec<u8>| ask(&Request::Source { folder: folder.clone(), package: package.into(), file: file.into() });
    folders.filter_map(find).find(|path| run::origin_of_source(path) == Origin::Own)
}

impl Class {
    fn own_source(&self) -> Option<&[u8]> {
        let file = self.file.as_ref().filter(|_| !self.is_jdk)?;
        self.own_source.get_or_init(|| Box::new(find_own_source(package_of(&self.name), file))).as_deref()
    }

    pub fn is_own(&self) -> bool {
        self.is_own_binary || self.own_source().is_some()
    }
}

impl Frame {
    /// `index` is negative if it is unknown. None for a method whose class was not recorded.
    pub fn new(method: usize, index: i64, is_native: bool) -> Option<Self> {
        let number = NUMBERS.value(method as u64)?.load(Acquire);
        let index = if is_native { IN_NATIVE_METHOD } else { u16::try_from(index).unwrap_or(UNKNOWN_INDEX) };
        Self::from_bits(u64::from(number) << 16 | u64::from(index)).filter(|_| method != 0)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Option<Self> {
        METHODS.get((bits >> 16) as u32).map(|_| Self(bits))
    }

    fn method(self) -> &'static Method {
        METHODS.get((self.0 >> 16) as u32).expect("every frame is made by `from_bits`")
    }

    pub fn class(self) -> &'static Class {
        self.method().class
    }

    pub fn is(self, class: &str, method: &str) -> bool {
        *self.method().name == *method.as_bytes() && *self.class().name == *class.as_bytes()
    }

    pub fn is_native(self) -> bool {
        self.0 as u16 == IN_NATIVE_METHOD
    }

    fn line(self) -> Option<u32> {
        let index = Some(self.0 as u16).filter(|&index| index < UNKNOWN_INDEX)?;
        let earlier = self.method().lines.iter().filter(|&&(start, _)| start <= index);
        earlier.max_by_key(|&&(start, _)| start).map(|&(_, line)| line.into())
    }

    /// Two frames for a line of an inline function in Kotlin, and none for the JVM's hidden adapters.
    pub fn describe(self) -> Vec<ManagedFrame> {
        let Method { class, name, .. } = self.method();
        // A hidden class has its address behind a dot, which differs from run to run.
        if class.name.contains(&b'.') && self.line().is_none() || class.name.ends_with(b"$Holder") && class.is_jdk {
            return Vec::new();
        }
        let dotted = |name: &[u8]| String::from_utf8_lossy(name).split('.').next().unwrap_or("").replace('/', ".");
        let frame = ManagedFrame {
            language: class.file.as_deref().map_or("java", language).into(),
            function: format!("{}.{}", dotted(&class.name), String::from_utf8_lossy(name)),
            file: class.own_source().map(Vec::from).or_else(|| Some(in_package(&class.name, class.file.as_ref()?))),
            line: self.line(),
            inlined: false,
            // A native method has no line to show, and its function's own frame says more.
            own: class.is_own() && !self.is_native(),
        };
        if self.is_native() {
            return alloc::vec![ManagedFrame { file: Some(NATIVE_METHOD.into()), ..frame }];
        }
        let inlining =
            class.source_map.as_ref().zip(frame.line).and_then(|(map, line)| source_map::inlining(map, line));
        let Some(source_map::Inlining { class, file, line, call_line }) = inlining else { return alloc::vec![frame] };
        let own_source = find_own_source(package_of(class), file);
        let inlined = ManagedFrame {
            language: frame.language.clone(),
            function: dotted(class),
            own: own_source.is_some(),
            file: own_source.or_else(|| Some(in_package(class, file))),
            line: Some(line),
            inlined: true,
        };
        alloc::vec![inlined, ManagedFrame { line: call_line, ..frame }]
    }
}

/// Such as `java/lang/String.java`.
fn in_package(class_name: &[u8], file: &[u8]) -> Vec<u8> {
    match package_of(class_name) {
        b"" => file.into(),
        package => [package, b"/", file].concat(),
    }
}
