// Each function makes a call whose declaration is wrong, or right if `fixed` is set.
const koffi = require(process.env.KOFFI);
const lib = koffi.load(process.argv[2]);

// A declaration that is never called harms nobody.
lib.func('int halve(int)');

const scenarios = {
    argument(fixed) {
        const toMetres = lib.func(`double to_metres(${fixed ? 'double' : 'float'}, int)`);
        console.log(toMetres(2, 1)); // @access:argument
    },
    result(fixed) {
        const archiveSize = lib.func(`${fixed ? 'int64_t' : 'int'} archive_size(int)`);
        console.log(archiveSize(5)); // @access:result
    },
    field(fixed) {
        koffi.struct('sounding', { takenAt: fixed ? 'int64_t' : 'int', station: 'int', depth: 'float' });
        const it = {};
        lib.func('void fill_in(_Out_ sounding *)')(it); // @access:field
        console.log(it.depth);
    },
};

process.argv.slice(4).forEach((name) => scenarios[name](process.argv[3] === 'fixed'));
