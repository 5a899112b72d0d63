package syncer

import (
	"headway/syncer/api"
	"headway/syncer/internal/report/tree"
	"headway/syncer/model"
)

// Tree returns what an app declares or tracks, each with what Kubernetes made for it. It reads only memory.
func (e *Engine) Tree(id string) []*model.Node {
	a, err := e.findApp(id)
	if err != nil {
		return nil
	}
	return a.tree()
}

func (a *app) tree() []*model.Node {
	found := a.assessment.Load()
	if found == nil || found.place == nil {
		return nil
	}
	return a.scope(a.object(), found.place).Build(found.items(), found.rendered != nil)
}

func (a *app) scope(obj *api.Application, p *place) tree.Scope {
	return tree.Scope{App: obj, ControlNamespace: a.engine.config.Namespace, View: p.view, Rules: p.rules}
}

// part is an object of an app, with the means to read it.
type part struct {
	*place
	app  *app
	node *model.Node
}

// findPart is the one check that an object belongs to an app, and that its project allows it.
func (e *Engine) findPart(id string, ref model.Ref) (*part, error) {
	a, err := e.findApp(id)
	if err != nil {
		return nil, err
	}
	p, err := a.connect(a.object())
	if err != nil {
		return nil, coded(err)
	}
	node := tree.Find(a.tree(), ref)
	if found := a.assessment.Load(); node == nil || found.place.dest.Server != p.dest.Server || p.rules.Object(ref) != nil {
		return nil, model.Errorf(model.NotFound, "%s is no part of the app %s", ref, id)
	}
	return &part{place: p, app: a, node: node}, nil
}

// findFor returns the app, after checking that ref, unless it is zero, is part of it.
func (e *Engine) findFor(id string, ref model.Ref) (*app, error) {
	if ref.IsZero() {
		return e.findApp(id)
	}
	p, err := e.findPart(id, ref)
	if err != nil {
		return nil, err
	}
	return p.app, nil
}
