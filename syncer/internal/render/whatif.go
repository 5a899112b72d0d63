package render

import (
	"context"
	"slices"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
)

// Exposure is a set of the ways in which a session's renders, and their errors, may have come to hold a secret.
type Exposure uint8

// The ways.
const (
	Decrypted Exposure = 1 << iota
	// LiveValues are those that a chart has looked up, or has generated before.
	LiveValues
	Plugin
)

func (s *Session) expose(way Exposure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exposure |= way
}

// Exposure covers every render so far.
func (s *Session) Exposure() Exposure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.exposure
}

// Borrow lets a new session use the results of another, which is left as it is.
func (s *Session) Borrow(from *Session) {
	s.Hidden.Include(&from.Hidden)
	from.mu.Lock()
	defer from.mu.Unlock()
	for _, p := range from.parts {
		own := *p
		own.resolved = nil
		s.parts = append(s.parts, &own)
	}
}

// Reached returns what the last renders have opened beside the app's own sources, such as remote bases and charts.
func (s *Session) Reached() (specs []source.Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.parts {
		for _, in := range p.inputs {
			if in.query.Op == worker.Open {
				specs = append(specs, *in.query.Spec)
			}
		}
	}
	return specs
}

// Untouched reports whether a merge is known to change nothing that the app's render reads. It renders nothing, and keeps nothing.
func (s *Session) Untouched(ctx context.Context, req Request, merge *source.Merge) bool {
	var sides []*call
	for _, substitute := range []func(source.Spec) *source.Tree{merge.Before, merge.After} {
		side := req
		// The merge may name other submodules, which must not be fetched in the app's name.
		side.Substitute, side.onlyWatched = substitute, true
		c := s.begin(&side)
		defer c.pass.End(false)
		if c.openSources(ctx) != nil {
			return false
		}
		c.own, sides = c.trees, append(sides, c)
	}
	s.mu.Lock()
	parts := slices.Clone(s.parts)
	s.mu.Unlock()

	for i, src := range req.Sources {
		if src.Ref != "" && src.Path == "" && src.Chart == "" {
			continue
		}
		job := sides[0].job(i)
		// One part must hold on both sides. An older one may fit the merge alone, if that is a revert.
		holds := func(p *part) bool {
			if !p.expires.IsZero() || !sameJob(p.job, job) {
				return false
			}
			asked := slices.DeleteFunc(slices.Clone(p.inputs), func(in input) bool {
				return slices.Contains([]worker.Op{worker.Capabilities, worker.HasAPI, worker.AllAPIs, worker.DataKey, worker.Plugins, worker.Variable, worker.FormerType}, in.query.Op)
			})
			return !slices.ContainsFunc(sides, func(c *call) bool {
				same, _ := c.inputsOf(i).unchanged(ctx, asked) // A render will meet the error too.
				return !same
			})
		}
		if !slices.ContainsFunc(parts, holds) {
			return false
		}
	}
	return true
}

// Plain returns the manifests with stand-ins for all that charts generate, and as if lookup found nothing.
func (r *Result) Plain() (manifests []*manifest.Manifest) {
	if !slices.ContainsFunc(r.resolved, func(r *resolved) bool { return r != nil }) {
		return r.Manifests
	}
	for _, p := range r.parts {
		if p != nil {
			manifests = append(manifests, marked(p.output.Manifests, []worker.Marks{p.output.Marks})...)
		}
	}
	return manifests
}
