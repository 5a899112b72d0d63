package syncer

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/internal/compare"
	"headway/syncer/model"
)

// Tree returns what an app declares or tracks, each with what Kubernetes made for it. It reads only memory.
func (e *Engine) Tree(id string) []*model.Node {
	a, err := e.apps.find(id)
	if err != nil {
		return nil
	}
	return a.tree()
}

// forest builds one tree. Owner references can form a cycle, so each object is placed once.
type forest struct {
	app    *app
	place  *place
	placed map[types.UID]bool
}

func (a *app) tree() []*model.Node {
	found := a.assessment.Load()
	if found == nil || found.place == nil {
		return nil
	}
	f := forest{app: a, place: found.place, placed: map[types.UID]bool{}}
	var roots []*model.Node
	for _, item := range found.items() {
		if node := f.root(item, found.rendered != nil); node != nil {
			roots = append(roots, node)
		}
	}
	for _, orphan := range a.orphans(a.object(), f.place) {
		if !f.placed[orphan.UID] {
			node := f.node(orphan)
			node.Orphan = true
			roots = append(roots, node)
		}
	}
	for _, root := range roots {
		f.grow(root)
	}
	return sortNodes(roots)
}

func (f forest) root(item compare.Item, rendered bool) *model.Node {
	// The watch may be ahead of the comparison.
	item.Live = f.place.view.Lookup(item.Ref)
	node := &model.Node{Ref: item.Ref}
	switch {
	case item.Forbidden != nil:
		node.Health = model.Health{Status: api.HealthUnknown, Message: item.Forbidden.Error()}
	case item.Live != nil && !f.placed[item.Live.UID]:
		node = f.node(item.Live)
	case item.Live == nil && item.Desired != nil && !item.Hook:
		node.Version, node.Health = item.Desired.Version, healthOf(item)
	default:
		return nil
	}
	if node.Hook = item.Hook; !item.Hook && rendered {
		node.Sync, node.Prune = item.Status, item.Prune && f.app.object().DeletionTimestamp == nil
	}
	return node
}

func (f forest) node(entry *cluster.Entry) *model.Node {
	f.placed[entry.UID] = true
	node := &model.Node{
		Ref: entry.Ref, Version: entry.Version, UID: string(entry.UID), CreatedAt: entry.Created, Deleting: entry.Deleting,
		Health: entry.Health.Health, Fact: entry.Health.Fact, Images: entry.Health.Images, URLs: entry.Health.URLs, Retired: entry.Health.Retired,
	}
	if entry.Ref.GroupKind() == api.ApplicationKind.GroupKind() && f.place.dest.Server == api.LocalServer {
		var child api.Application
		child.Namespace, child.Name = entry.Ref.Namespace, entry.Ref.Name
		node.App = child.ID(f.app.engine.config.Namespace)
	}
	return node
}

// grow takes only children that the project may see: anyone can write an owner reference.
func (f forest) grow(parent *model.Node) {
	if parent.UID == "" {
		return
	}
	for _, child := range f.place.view.Children(types.UID(parent.UID)) {
		elsewhere := parent.Ref.Namespace != "" && child.Ref.Namespace != parent.Ref.Namespace
		if !f.placed[child.UID] && !elsewhere && (child.App == "" || child.App == f.app.id) && f.place.rules.Object(child.Ref) == nil {
			parent.Children = append(parent.Children, f.node(child))
		}
	}
	for _, child := range sortNodes(parent.Children) {
		f.grow(child)
	}
}

func sortNodes(nodes []*model.Node) []*model.Node {
	slices.SortFunc(nodes, func(a, b *model.Node) int { return a.Ref.Compare(b.Ref) })
	return nodes
}

func findNode(nodes []*model.Node, ref model.Ref) *model.Node {
	for _, node := range nodes {
		if node.Ref == ref {
			return node
		}
		if found := findNode(node.Children, ref); found != nil {
			return found
		}
	}
	return nil
}

// part is an object of an app, with the means to read it.
type part struct {
	*place
	app  *app
	node *model.Node
}

// findPart is the one check that an object belongs to an app, and that its project allows it.
func (e *Engine) findPart(id string, ref model.Ref) (*part, error) {
	a, err := e.apps.find(id)
	if err != nil {
		return nil, err
	}
	p, err := a.connect(a.object())
	if err != nil {
		return nil, coded(err)
	}
	node := findNode(a.tree(), ref)
	if found := a.assessment.Load(); node == nil || found.place.dest.Server != p.dest.Server || p.rules.Object(ref) != nil {
		return nil, model.Errorf(model.NotFound, "%s is no part of the app %s", ref, id)
	}
	return &part{place: p, app: a, node: node}, nil
}

// findFor returns the app, after checking that ref, unless it is zero, is part of it.
func (e *Engine) findFor(id string, ref model.Ref) (*app, error) {
	if ref.IsZero() {
		return e.apps.find(id)
	}
	p, err := e.findPart(id, ref)
	if err != nil {
		return nil, err
	}
	return p.app, nil
}
