// Each thread runs a cache of its own that mostly misses, so allocating and freeing is most of the work.
#include <cstdint>
#include <future>
#include <iostream>
#include <list>
#include <string>
#include <unordered_map>
#include <vector>

struct Entry {
    uint32_t key;
    std::vector<char> body;
};

static long serve(uint64_t state, long requests) {
    std::list<Entry> by_age;
    std::unordered_map<uint32_t, std::list<Entry>::iterator> by_key;
    long bytes = 0;
    while (requests--) {
        state = state * 6364136223846793005 + 1442695040888963407;
        uint32_t key = state >> 50;
        if (auto hit = by_key.find(key); hit != by_key.end()) {
            by_age.splice(by_age.begin(), by_age, hit->second);
        } else {
            by_age.push_front({key, std::vector<char>(key % 16 ? 8 + key % 120 : key % 2000)});
            by_key[key] = by_age.begin();
        }
        bytes += by_age.front().body.size();
        if (by_age.size() > 2000) {
            by_key.erase(by_age.back().key);
            by_age.pop_back();
        }
    }
    return bytes;
}

// Arguments: threads, and requests for each.
int main(int, char **argv) {
    std::vector<std::future<long>> workers;
    for (int i = 0; i < std::stoi(argv[1]); i++)
        workers.push_back(std::async(std::launch::async, serve, i, std::stol(argv[2])));
    for (auto &worker : workers) std::cout << worker.get() << '\n';
}
