package rest

import (
	"context"
	"iter"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/service"
)

// walk yields every node under roots with its parent, which is nil for a root.
func walk(roots []*model.Node) iter.Seq2[*model.Node, *model.Node] {
	return func(yield func(node, parent *model.Node) bool) {
		var visit func(nodes []*model.Node, parent *model.Node) bool
		visit = func(nodes []*model.Node, parent *model.Node) bool {
			for _, node := range nodes {
				if !yield(node, parent) || !visit(node.Children, node) {
					return false
				}
			}
			return true
		}
		visit(roots, nil)
	}
}

type resourceTree struct {
	Nodes         []treeNode `json:"nodes"`
	OrphanedNodes []treeNode `json:"orphanedNodes,omitempty"`
}

type nodeRef struct {
	model.Ref

	Version string `json:"version,omitempty"`
	UID     string `json:"uid,omitempty"`
}

type treeNode struct {
	nodeRef

	ParentRefs     []nodeRef    `json:"parentRefs,omitempty"`
	Health         model.Health `json:"health,omitzero"`
	Info           []api.Info   `json:"info,omitempty"`
	Images         []string     `json:"images,omitempty"`
	NetworkingInfo networking   `json:"networkingInfo,omitzero"`
	CreatedAt      time.Time    `json:"createdAt,omitzero"`
}

type networking struct {
	ExternalURLs []string `json:"externalURLs,omitempty"`
}

func refOf(node *model.Node) nodeRef {
	return nodeRef{Ref: node.Ref, Version: node.Version, UID: node.UID}
}

func (a resourceRoutes) getTree(ctx context.Context, _ none) (resourceTree, error) {
	tree := resourceTree{Nodes: []treeNode{}}
	for _, root := range a.resources.Tree(ctx, service.AppOf(ctx).ID) {
		into := &tree.Nodes
		if root.Orphan {
			into = &tree.OrphanedNodes
		}
		for node, parent := range walk([]*model.Node{root}) {
			flat := treeNode{nodeRef: refOf(node), Health: node.Health, Images: node.Images, NetworkingInfo: networking{node.URLs}, CreatedAt: node.CreatedAt}
			if parent != nil {
				flat.ParentRefs = []nodeRef{refOf(parent)}
			}
			if node.Fact != "" {
				flat.Info = []api.Info{{Name: "Summary", Value: node.Fact}}
			}
			*into = append(*into, flat)
		}
	}
	return tree, nil
}
