// Graphs. A node's handle is its number, from 1, and a graph that can be launched is a copy of the graph.
#include "transfer.h"

namespace mock {
namespace {

std::mutex graphs_mutex;
auto& graphs = *new std::deque<Graph>;  // outlives exit handlers

int set_copy_node(Graph* graph, size_t node, const Copy3D* copy) {
  if (!graph || node - 1 >= graph->nodes.size()) return invalid_value;
  Transfer transfer;
  TRY(describe(copy, transfer));
  TRY(transfer.validate());
  graph->nodes[node - 1] = transfer.as_command();
  return success;
}

}  // namespace

Graph* keep(Graph graph) {
  const std::lock_guard lock(graphs_mutex);
  return &graphs.emplace_back(std::move(graph));
}

extern "C" {

int cuGraphCreate(Graph** graph, unsigned) { return answer(graph, keep({})); }
int cuGraphDestroy(Graph* graph) { return graph->nodes.clear(), success; }
int cuGraphExecDestroy(Graph* graph) { return cuGraphDestroy(graph); }

int cuGraphAddMemcpyNode(size_t* node, Graph* graph, const size_t*, size_t, const Copy3D* copy, Context*) {
  if (!node || !graph) return invalid_value;
  graph->nodes.emplace_back([] {});
  return set_copy_node(graph, *node = graph->nodes.size(), copy);
}

int cuGraphExecMemcpyNodeSetParams(Graph* graph, size_t node, const Copy3D* copy, Context*) {
  return set_copy_node(graph, node, copy);
}

int cuGraphAddHostNode(size_t* node, Graph* graph, const size_t*, size_t, const HostNode* call) {
  if (!graph || !call || !call->function) return invalid_value;
  graph->nodes.push_back(host_command(call->function, call->data));
  return answer(node, graph->nodes.size());
}

int cuGraphAddKernelNode_v2(size_t* node, Graph* graph, const size_t*, size_t, const KernelNode* launch) {
  TRY(try_context());
  if (!graph || !launch) return invalid_value;
  Command command;
  TRY(kernel_command(*launch, command));
  graph->nodes.push_back(command);
  return answer(node, graph->nodes.size());
}

int cuGraphAddNode(size_t* node, Graph* graph, const size_t*, size_t, const AnyNode* any) {
  if (!any || any->kind != AnyNode{}.kind) return invalid_value;
  return cuGraphAddMemcpyNode(node, graph, nullptr, 0, &any->copy, nullptr);
}

int cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph, uint64_t) {
  TRY(try_context());
  return graph ? answer(runnable, keep(*graph)) : invalid_value;
}

int cuGraphLaunch(Graph* runnable, Stream* stream) {
  if (!runnable) return invalid_value;
  for (const Command& node : runnable->nodes) TRY(enqueue(stream, node));
  return success;
}

}  // extern "C"

}  // namespace mock
