package syncer

import (
	"slices"
	"sync"

	"headway/syncer/model"
)

// claims knows which apps declare an object or use a Namespace, so that none deletes what another needs.
// Its zero value is ready.
type claims struct {
	mu     sync.Mutex
	owners map[claim][]*app
	byApp  map[*app][]claim
}

type claim struct {
	server string
	ref    model.Ref
}

func namespaceRef(name string) model.Ref { return model.Ref{Kind: "Namespace", Name: name} }

// set replaces an app's claims with these objects and their namespaces.
func (c *claims) set(a *app, server string, refs []model.Ref) {
	var next []claim
	namespaces := map[string]bool{"": true}
	for _, ref := range refs {
		next = append(next, claim{server, ref})
		if !namespaces[ref.Namespace] {
			namespaces[ref.Namespace] = true
			next = append(next, claim{server, namespaceRef(ref.Namespace)})
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Equal(next, c.byApp[a]) {
		return
	}
	if c.owners == nil {
		c.owners, c.byApp = map[claim][]*app{}, map[*app][]claim{}
	}
	for _, old := range c.byApp[a] {
		if c.owners[old] = slices.DeleteFunc(c.owners[old], func(owner *app) bool { return owner == a }); len(c.owners[old]) == 0 {
			delete(c.owners, old)
		}
	}
	for _, added := range next {
		c.owners[added] = append(c.owners[added], a)
	}
	if c.byApp[a] = next; len(next) == 0 {
		delete(c.byApp, a)
	}
}

// other returns an app besides a that claims the object and is not itself being deleted.
func (c *claims) other(a *app, server string, ref model.Ref) *app {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, owner := range c.owners[claim{server, ref}] {
		if owner.id != a.id && owner.object().DeletionTimestamp == nil {
			return owner
		}
	}
	return nil
}
