package plan

import (
	"slices"
	"strings"
)

// Node points into the snapshot. For an unknown name it returns a Node with no objects.
func (s *Snapshot) Node(name string) *Node {
	if i, found := slices.BinarySearchFunc(s.Nodes, name, func(node Node, name string) int { return strings.Compare(node.Name, name) }); found {
		return &s.Nodes[i]
	}
	return &Node{Name: name}
}

// Pool points into the snapshot. For an unknown name it returns a Pool with no object.
func (s *Snapshot) Pool(name string) *Pool {
	if i := slices.IndexFunc(s.Pools, func(pool Pool) bool { return pool.Object.Name == name }); i >= 0 {
		return &s.Pools[i]
	}
	return &Pool{}
}
