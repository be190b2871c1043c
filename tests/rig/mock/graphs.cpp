// Graphs. One that can be launched is a copy of the graph.
#include "transfer.h"

namespace mock {
namespace {

struct Node {
  Graph* graph;
  size_t index;
};

std::mutex graphs_mutex;
auto& graphs = *new std::deque<Graph>;  // both outlive exit handlers
auto& nodes = *new std::deque<Node>;

int add_node(Node** node, Graph* graph, const Command& command) {
  if (!node || !graph) return invalid_value;
  const std::lock_guard lock(graphs_mutex);
  *node = &nodes.emplace_back(Node{graph, graph->nodes.size()});
  graph->nodes.push_back(command);
  return success;
}

int copy_command(const Copy3D* copy, Command& command) {
  Transfer transfer;
  TRY(describe(copy, transfer));
  TRY(transfer.validate());
  command = transfer.as_command();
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

int cuGraphAddMemcpyNode(Node** node, Graph* graph, Node* const*, size_t, const Copy3D* copy, Context*) {
  Command command;
  TRY(copy_command(copy, command));
  return add_node(node, graph, command);
}

int cuGraphExecMemcpyNodeSetParams(Graph* runnable, const Node* node, const Copy3D* copy, Context*) {
  return runnable && node ? copy_command(copy, runnable->nodes.at(node->index)) : invalid_value;
}

int cuGraphMemcpyNodeSetParams(const Node* node, const Copy3D* copy) {
  return node ? cuGraphExecMemcpyNodeSetParams(node->graph, node, copy, nullptr) : invalid_value;
}

int cuGraphAddHostNode(Node** node, Graph* graph, Node* const*, size_t, const HostNode* call) {
  if (!call || !call->function) return invalid_value;
  return add_node(node, graph, host_command(call->function, call->data));
}

int cuGraphAddKernelNode_v2(Node** node, Graph* graph, Node* const*, size_t, const KernelNode* launch) {
  TRY(try_context());
  if (!launch) return invalid_value;
  Command command;
  TRY(kernel_command(*launch, command));
  return add_node(node, graph, command);
}

int cuGraphAddNode(Node** node, Graph* graph, Node* const*, size_t, const AnyNode* any) {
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
