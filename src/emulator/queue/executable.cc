// SPDX-License-Identifier: MIT
#include <unordered_map>

#include "emulator/queue/stream.hpp"

namespace mscclpp::emulator {
namespace {

/// The graph's nodes in an order in which each follows its dependencies. Refuses a cycle.
std::vector<Executable::Step> sortedSteps(const Graphs& graphs, const Graph& graph) {
  std::unordered_map<cudaGraphNode_t, std::vector<cudaGraphNode_t>> dependents;
  std::unordered_map<cudaGraphNode_t, std::vector<size_t>> placedDependencies;
  std::vector<cudaGraphNode_t> order;
  for (cudaGraphNode_t handle : graph.nodes) {
    const Node& node = *graphs.nodes.at(handle);
    for (cudaGraphNode_t dependency : node.dependencies) dependents[dependency].push_back(handle);
    if (node.dependencies.empty()) order.push_back(handle);
  }

  std::vector<Executable::Step> steps;
  for (size_t position = 0; position < order.size(); ++position) {
    cudaGraphNode_t handle = order[position];
    const Node& node = *graphs.nodes.at(handle);
    steps.push_back({node.type, node.work, node.event, std::move(placedDependencies[handle])});
    for (cudaGraphNode_t dependent : dependents[handle]) {
      std::vector<size_t>& placed = placedDependencies[dependent];
      placed.push_back(position);
      if (placed.size() == graphs.nodes.at(dependent)->dependencies.size()) order.push_back(dependent);
    }
  }
  require(steps.size() == graph.nodes.size());
  return steps;
}

void instantiate(cudaGraphExec_t* handle, cudaGraph_t graph) {
  require(handle != nullptr);
  const LockedQueues queues;
  queues->requireCaptureSafety();
  Graphs& graphs = queues->graphs;
  const Graph& source = *graphs.graphs.at(graph);
  *handle = graphs.executables.add(std::make_shared<Executable>(sortedSteps(graphs, source), source.retained));
}

/// Puts a task for each step between two markers on `stream`.
void launch(const LockedQueues& queues, Executable& executable, Stream& stream) {
  const TaskPointer first = queues->append(stream);
  first->dependOn(executable.lastLaunch);
  const TaskPointer last = queues->append(stream);
  if (!executable.retained.objects.empty()) last->keep(std::make_shared<Retained>(executable.retained));
  executable.lastLaunch = last;

  std::vector<TaskPointer> tasks;
  tasks.reserve(executable.steps.size());
  for (const Executable::Step& step : executable.steps) {
    const auto task = std::make_shared<Task>(stream.pool, step.work);
    if (step.dependencies.empty()) task->dependOn(first);
    for (const size_t dependency : step.dependencies) task->dependOn(tasks[dependency]);
    if (step.type == cudaGraphNodeTypeWaitEvent) task->dependOn(step.event->latest);
    last->dependOn(task);
    tasks.push_back(task);
  }
  // Records take effect only now, so that every wait above saw its event as it was before this launch.
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (executable.steps[i].type == cudaGraphNodeTypeEventRecord) executable.steps[i].event->record(tasks[i]);
    tasks[i]->submit();
  }
  last->submit();
  first->submit();
}

}  // namespace

cudaError_t api::cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  return runtimeCall(__func__, [&] { instantiate(executable, graph); });
}

cudaError_t api::cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                               unsigned long long /*flags*/) {
  return runtimeCall(__func__, [&] { instantiate(executable, graph); });
}

cudaError_t api::cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtimeCall(__func__, [&] {
    const LockedQueues queues;
    Executable& uploaded = *queues->graphs.executables.at(executable);
    Stream& target = queues->stream(stream);
    if (target.capture) target.capture->fail(cudaErrorStreamCaptureUnsupported);
    // There is nothing to copy, but an upload takes its turn among the executable's launches.
    const TaskPointer marker = queues->append(target);
    marker->dependOn(std::exchange(uploaded.lastLaunch, marker));
    marker->submit();
  });
}

cudaError_t api::cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtimeCall(__func__, [&] {
    const LockedQueues queues;
    Stream& target = queues->stream(stream);
    if (target.capture) target.capture->fail(cudaErrorStreamCaptureUnsupported);
    launch(queues, *queues->graphs.executables.at(executable), target);
  });
}

cudaError_t api::cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtimeCall(__func__, [&] { LockedQueues()->graphs.executables.remove(executable); });
}

}  // namespace mscclpp::emulator
