// Runs inside the watched program. Fails each test of node:test that has an error.
(function (native) {
  "use strict";
  const ask = (request) => {
    let answer = "";
    native(request, (text) => { answer = text; });
    return answer;
  };
  // The number of each test that has begun.
  const followed = new WeakMap();

  function begin(test) {
    if (!test.parent || followed.has(test)) return;
    const names = [];
    let parent = "";
    for (let part = test; part.parent; part = part.parent) {
      names.unshift(part.name);
      parent ||= followed.get(part) ?? "";
    }
    followed.set(test, ask(`begin ${parent} ${names.join(" > ")}`));
  }

  function finish(test) {
    const errors = followed.get(test) ? ask(`finish ${followed.get(test)}`) : "";
    if (!errors) return;
    const own = test.error?.cause ?? test.error;
    const message = own ? `${errors}\n\nThe test itself ended with ${own.stack ?? own.message ?? typeof own}` : errors;
    // Its own stack would only lead into the runner.
    const make = (more) => Object.assign(new Error(message), { stack: message }, more);
    test.error = make({ code: "ERR_TEST_FAILURE", failureType: "testCodeFailure", cause: make() });
    test.passed = test.skipped = test.isTodo = false;
  }

  // Both methods return at once, so no stack trace shows a frame of these wrappers.
  function wrap(prototype) {
    const before = (name, act) => {
      const plain = prototype[name];
      prototype[name] = function (...rest) {
        if (Object.getPrototypeOf(this) === prototype) act(this);
        return plain.apply(this, rest);
      };
    };
    before("getRunArgs", begin);
    before(prototype.getReportDetails ? "getReportDetails" : "postRun", finish);
  }

  // Node does not export the class of tests. But each is an AsyncResource, and has its function run through that.
  function awaitFirstTest({ AsyncResource, executionAsyncResource }) {
    const base = AsyncResource.prototype;
    const plain = Object.getOwnPropertyDescriptor(base, "runInAsyncScope");
    const restore = () => Object.defineProperty(base, "runInAsyncScope", plain);
    let testPrototype;
    const isTest = (resource) => {
      let prototype = resource;
      while (prototype && Object.getPrototypeOf(prototype) !== base) prototype = Object.getPrototypeOf(prototype);
      if (!testPrototype && prototype?.constructor.name === "Test" && prototype.getRunArgs && prototype.postRun) {
        testPrototype = prototype;
        wrap(prototype);
      }
      return Object.getPrototypeOf(resource) === testPrototype && Boolean(resource.parent);
    };
    if (isTest(executionAsyncResource())) return begin(executionAsyncResource());
    Object.defineProperty(base, "runInAsyncScope", {
      configurable: true,
      get() {
        if (isTest(this)) {
          restore();
          begin(this);
        }
        return plain.value;
      },
      set(value) {
        restore();
        this.runInAsyncScope = value;
      },
    });
  }

  try {
    const hasTests = process.env.NODE_TEST_CONTEXT || process.moduleLoadList.includes("NativeModule test");
    if (hasTests && ask("join")) {
      awaitFirstTest(process.getBuiltinModule?.("async_hooks") ?? process.mainModule.require("async_hooks"));
    }
  } catch {
    ask("unknown");
  }
})
