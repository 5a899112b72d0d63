// Package tree arranges an app's objects under their owners. It reads only the watches' memory,
// and shows nothing that the app's project may not see.
package tree

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

// Scope is an app, and what it can see.
type Scope struct {
	App              *api.Application
	ControlNamespace string
	View             *kube.View
	Rules            *project.Rules
}

// forest builds one tree. Owner references can form a cycle, so each object is placed once.
type forest struct {
	Scope
	id     string
	placed map[types.UID]bool
}

// Build returns the items of a comparison and the orphans, each with what Kubernetes made for it.
// Unless the comparison had rendered manifests, no object gets a sync status.
func (s Scope) Build(items []diff.Item, rendered bool) []*model.Node {
	f := forest{Scope: s, id: s.App.ID(s.ControlNamespace), placed: map[types.UID]bool{}}
	var roots []*model.Node
	for _, item := range items {
		if node := f.root(item, rendered); node != nil {
			roots = append(roots, node)
		}
	}
	for _, root := range roots {
		f.grow(root)
	}
	for _, orphan := range s.orphans() {
		if !f.placed[orphan.UID] {
			node := f.node(orphan)
			node.Orphan = true
			f.grow(node)
			roots = append(roots, node)
		}
	}
	return sortNodes(roots)
}

func (f forest) root(item diff.Item, rendered bool) *model.Node {
	// The watch may be ahead of the comparison.
	item.Live = f.View.Lookup(item.Ref)
	node := &model.Node{Ref: item.Ref}
	switch {
	case item.Forbidden != nil:
		node.Health = model.Health{Status: api.HealthUnknown, Message: item.Forbidden.Error()}
	case item.Live != nil && !f.placed[item.Live.UID]:
		node = f.node(item.Live)
	case item.Live == nil && item.Desired != nil && !item.Hook:
		node.Version, node.Health = item.Desired.Version, appstatus.HealthOf(item)
	default:
		return nil
	}
	if node.Hook = item.Hook; !item.Hook && rendered {
		node.Sync, node.Prune = item.Status, item.Prune && f.App.DeletionTimestamp == nil
	}
	return node
}

func (f forest) node(entry *kube.Entry) *model.Node {
	f.placed[entry.UID] = true
	node := &model.Node{
		Ref: entry.Ref, Version: entry.Version, UID: string(entry.UID), CreatedAt: entry.Created, Deleting: entry.Deleting,
		Health: entry.Health.Health, Fact: entry.Health.Fact, Images: entry.Health.Images, URLs: entry.Health.URLs, Retired: entry.Health.Retired,
	}
	if entry.Ref.GroupKind() == api.ApplicationKind.GroupKind() && f.View.Server() == api.LocalServer {
		var child api.Application
		child.Namespace, child.Name = entry.Ref.Namespace, entry.Ref.Name
		node.App = child.ID(f.ControlNamespace)
	}
	return node
}

// grow takes only children that the project may see: anyone can write an owner reference.
func (f forest) grow(parent *model.Node) {
	if parent.UID == "" {
		return
	}
	for _, child := range append(f.View.Children(types.UID(parent.UID)), f.claims(parent.Ref)...) {
		elsewhere := parent.Ref.Namespace != "" && child.Ref.Namespace != parent.Ref.Namespace
		if !f.placed[child.UID] && !elsewhere && (child.App == "" || child.App == f.id) && f.Rules.Object(child.Ref) == nil {
			parent.Children = append(parent.Children, f.node(child))
		}
	}
	for _, child := range sortNodes(parent.Children) {
		f.grow(child)
	}
}

// claims returns the PVCs of a StatefulSet, which by default have no owner.
func (f forest) claims(ref model.Ref) []*kube.Entry {
	if !ref.Is("apps", "StatefulSet") {
		return nil
	}
	set := f.View.Lookup(ref)
	if set == nil || set.Health.Claims == nil {
		return nil
	}
	return slices.DeleteFunc(f.View.InNamespace(ref.Namespace), func(entry *kube.Entry) bool {
		return !entry.Ref.Is("", "PersistentVolumeClaim") || !slices.Contains(*set.Health.Claims, strings.TrimRight(entry.Ref.Name, "0123456789"))
	})
}

func sortNodes(nodes []*model.Node) []*model.Node {
	slices.SortFunc(nodes, func(a, b *model.Node) int { return a.Ref.Compare(b.Ref) })
	return nodes
}

// Find returns the node of an object, or nil.
func Find(nodes []*model.Node, ref model.Ref) *model.Node {
	for _, node := range nodes {
		if node.Ref == ref {
			return node
		}
		if found := Find(node.Children, ref); found != nil {
			return found
		}
	}
	return nil
}
