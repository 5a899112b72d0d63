package render

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"headway/syncer/internal/render/keep"
	"headway/syncer/internal/render/worker"
	"headway/syncer/model"
)

// needsCluster is true for a source whose charts are random, or use lookup.
func (p *part) needsCluster() bool {
	return p != nil && p.output != nil && (len(p.output.Draws) > 0 || len(p.output.Lookups) > 0) && (p.err == nil || errors.As(p.err, new(*Error)))
}

// resolved is a part as it is deployed to one cluster.
type resolved struct {
	*keep.Result
	server string
	// inputs is what was read past the point at which the part itself failed.
	inputs []input
	// marks are those of the renders with what the cluster has.
	marks []worker.Marks
}

// resolveAll gives each part the live values of what it generates and looks up. Other parts have no entry.
func (c *call) resolveAll(ctx context.Context, parts []*part) ([]*resolved, error) {
	all := make([]*resolved, len(parts))
	if !slices.ContainsFunc(parts, (*part).needsCluster) {
		return all, c.checkRegenerated(all)
	}
	if c.Cluster != nil {
		c.expose(LiveValues)
	}
	var declared []model.Ref
	for _, p := range parts {
		for i := 0; p != nil && i < len(p.output.Manifests); i++ {
			declared = append(declared, p.output.Manifests[i].Ref)
		}
	}
	for _, r := range c.App.Status.Resources {
		declared = append(declared, model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name})
	}
	for i, p := range parts {
		if !p.needsCluster() {
			continue
		}
		r, err := c.resolve(ctx, i, p, declared)
		if err == nil && r.Output.Err != "" {
			err = &Error{Type: r.Output.Type, Text: r.Output.Err}
		}
		if err != nil {
			return nil, c.inSource(i, err)
		}
		all[i] = r
	}
	return all, c.checkRegenerated(all)
}

func (c *call) resolve(ctx context.Context, position int, p *part, declared []model.Ref) (*resolved, error) {
	c.mu.Lock()
	last := p.resolved
	c.mu.Unlock()
	var previous *keep.Result
	if last != nil {
		holds, err := c.inputsOf(position).unchanged(ctx, last.inputs)
		if err != nil {
			return nil, err
		}
		if holds {
			previous = last.Result
		}
	}
	// An operation asks the API server: a password must not be regenerated because a watch was behind.
	forOperation := c.Operation.ID != "" || len(c.Operation.Regenerate) > 0
	if previous != nil && !forOperation && last.server == c.server() {
		if current, err := previous.Current(ctx, c.Cluster, declared); current || err != nil {
			return last, err
		}
	}
	if err := c.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer func() { <-c.turn }()
	r := &resolved{server: c.server()}
	if previous != nil {
		r.inputs, r.marks = last.inputs, slices.Clip(last.marks)
	}
	var err error
	r.Result, err = keep.Resolve(ctx, keep.Input{
		Base: p.output, Key: p.key, Cluster: c.Cluster, Namespace: c.App.Spec.Destination.Namespace, Declared: declared,
		Memory: &c.memory, Previous: previous, Operation: c.Operation,
		Run: func(script worker.Script) (*worker.Output, error) {
			job := p.job
			job.Script, job.Helm3 = script, false
			run, err := c.build(ctx, position, job)
			if err != nil {
				return nil, err
			}
			if p.err != nil && len(run.inputs) > len(r.inputs) {
				r.inputs = run.inputs
			}
			if run.err != nil && (run.output == nil || !errors.As(run.err, new(*Error))) {
				return nil, run.err
			}
			if marks := run.output.Marks; len(marks.Fields) > 0 && !slices.ContainsFunc(r.marks, func(known worker.Marks) bool { return reflect.DeepEqual(known, marks) }) {
				r.marks = append(r.marks, marks)
			}
			return run.output, nil
		},
	})
	if err == nil && !forOperation {
		c.mu.Lock()
		p.resolved = r
		c.mu.Unlock()
	}
	return r, err
}

// server tells whether the app has been moved to other objects than those that were read.
func (c *call) server() string { return fmt.Sprint(c.App.Spec.Destination) }

// checkRegenerated refuses a request to regenerate values that would do nothing.
func (c *call) checkRegenerated(all []*resolved) error {
	for _, ref := range c.Operation.Regenerate {
		if !slices.ContainsFunc(all, func(r *resolved) bool {
			if r == nil {
				return false
			}
			_, ok := r.Generated[ref]
			return ok
		}) {
			return &Error{Text: fmt.Sprintf("%s has no value that a chart generates, so there is nothing to regenerate", ref)}
		}
	}
	return nil
}
