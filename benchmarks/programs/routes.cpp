// Input for the compiler: an ordinary file that leans on the standard library. It is never run.
#include <map>
#include <queue>
#include <vector>

using Place = std::pair<double, int>;

std::map<int, double> distances(const std::vector<std::vector<Place>> &roads, int start) {
    std::priority_queue<Place, std::vector<Place>, std::greater<>> open;
    std::map<int, double> reached;
    for (open.emplace(0, start); !open.empty();) {
        auto [distance, town] = open.top();
        open.pop();
        if (!reached.emplace(town, distance).second) continue;
        for (const auto &[length, next] : roads[town]) open.emplace(distance + length, next);
    }
    return reached;
}
