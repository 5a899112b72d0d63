package argo

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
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
	Nodes         []treeNode `json:"nodes" pb:"1"`
	OrphanedNodes []treeNode `json:"orphanedNodes,omitempty" pb:"2"`
}

// NodeRef names an object of a tree.
type NodeRef struct {
	Group     string `json:"group,omitempty" pb:"1"`
	Version   string `json:"version,omitempty" pb:"2"`
	Kind      string `json:"kind" pb:"3"`
	Namespace string `json:"namespace,omitempty" pb:"4"`
	Name      string `json:"name" pb:"5"`
	UID       string `json:"uid,omitempty" pb:"6"`
}

type treeNode struct {
	NodeRef        `pb:"1"`
	ParentRefs     []NodeRef    `json:"parentRefs,omitempty" pb:"2"`
	Info           []api.Info   `json:"info,omitempty" pb:"3"`
	NetworkingInfo networking   `json:"networkingInfo,omitzero" pb:"4"`
	Images         []string     `json:"images,omitempty" pb:"6"`
	Health         model.Health `json:"health,omitzero" pb:"7"`
	CreatedAt      time.Time    `json:"createdAt,omitzero" pb:"8"`
}

type networking struct {
	ExternalURLs []string `json:"externalURLs,omitempty" pb:"5"`
}

func refOf(node *model.Node) NodeRef {
	return NodeRef{Group: node.Ref.Group, Version: node.Version, Kind: node.Ref.Kind, Namespace: node.Ref.Namespace, Name: node.Ref.Name, UID: node.UID}
}

func (a resources) tree(ctx context.Context, _ objectsQuery) (resourceTree, error) {
	tree := resourceTree{Nodes: []treeNode{}}
	for _, root := range a.Resources.Tree(ctx, service.AppOf(ctx).ID) {
		into := &tree.Nodes
		if root.Orphan {
			into = &tree.OrphanedNodes
		}
		for node, parent := range walk([]*model.Node{root}) {
			flat := treeNode{NodeRef: refOf(node), Health: node.Health, Images: node.Images, NetworkingInfo: networking{node.URLs}, CreatedAt: node.CreatedAt}
			if parent != nil {
				flat.ParentRefs = []NodeRef{refOf(parent)}
			}
			if node.Fact != "" {
				flat.Info = []api.Info{{Name: "Summary", Value: node.Fact}}
			}
			*into = append(*into, flat)
		}
	}
	return tree, nil
}

func (a resources) watchTree(ctx context.Context, q objectsQuery, out rpc.Stream[resourceTree]) error {
	var sent resourceTree
	err := out.Follow(ctx, a.Apps, func(ctx context.Context, _ []string) error {
		if _, err := a.Apps.Reread(ctx, service.AppOf(ctx)); err != nil {
			return err
		}
		tree, err := a.tree(ctx, q)
		if err != nil || reflect.DeepEqual(tree, sent) {
			return err
		}
		sent = tree
		return out.Send(tree)
	})
	if errors.Is(err, service.ErrGone) {
		return nil
	}
	return err
}
