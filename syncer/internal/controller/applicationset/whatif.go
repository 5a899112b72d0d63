package applicationset

import (
	"context"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/source"
)

// WhatIf returns what a set wants before a merge and after it. Either version may be nil, and then wants nothing.
// Plugins and git hosts are asked the same thing once, and nothing is kept. permit, if set, is asked about each repository.
func (c *Controller) WhatIf(ctx context.Context, id string, before, after *api.ApplicationSet, merge *source.Merge, permit func(url string) error) (was, will *generators.Expansion) {
	g := &generator{config: c.config, id: id, permit: permit, sources: c.config.Sources.Watch(func() {})}
	defer g.sources.Close()
	expand := func(set *api.ApplicationSet, substitute func(source.Spec) *source.Tree) *generators.Expansion {
		if g.substitute = substitute; set == nil {
			return &generators.Expansion{}
		}
		return g.run(ctx, reconcile.Generate{Set: set})
	}
	return expand(before, merge.Before), expand(after, merge.After)
}
