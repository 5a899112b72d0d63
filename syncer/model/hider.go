package model

import (
	"slices"

	"headway/syncer/api"
)

// Hider takes secret values out of text. One that is nil changes nothing. Its methods leave their arguments as they are.
type Hider func(string) string

// Text hides in one text.
func (h Hider) Text(text string) string {
	if h == nil {
		return text
	}
	return h(text)
}

func hideEach[T any](h Hider, all []T, hide func(*T)) []T {
	if h == nil {
		return all
	}
	all = slices.Clone(all)
	for i := range all {
		hide(&all[i])
	}
	return all
}

// Texts hides in each.
func (h Hider) Texts(texts []string) []string {
	return hideEach(h, texts, func(text *string) { *text = h(*text) })
}

// URLs leaves out those that hold a secret, since a masked one leads nowhere.
func (h Hider) URLs(urls []string) []string {
	return slices.DeleteFunc(slices.Clone(urls), func(url string) bool { return h.Text(url) != url })
}

func (h Hider) evidence(all []Evidence) []Evidence {
	return hideEach(h, all, func(e *Evidence) { e.Title, e.Text = h(e.Title), h(e.Text) })
}

// Cause hides in a cause, which may be nil.
func (h Hider) Cause(cause *Cause) *Cause {
	if h == nil || cause == nil {
		return cause
	}
	c := *cause
	c.Summary, c.Shared, c.Fields, c.Evidence = h(c.Summary), h(c.Shared), h.Texts(c.Fields), h.evidence(c.Evidence)
	c.Remedies = hideEach(h, c.Remedies, func(r *Remedy) { r.Text = h(r.Text) })
	return &c
}

func (h Hider) steps(all []Step) []Step {
	return hideEach(h, all, func(s *Step) {
		s.Note, s.Message, s.Images, s.Cause, s.Evidence = h(s.Note), h(s.Message), h.Texts(s.Images), h.Cause(s.Cause), h.evidence(s.Evidence)
	})
}

// Preview hides in a preview, which may be nil. Its diffs are masked where they are made.
func (h Hider) Preview(preview *Preview) *Preview {
	if h == nil || preview == nil {
		return preview
	}
	p := *preview
	p.Steps, p.Warnings = h.steps(p.Steps), h.Texts(p.Warnings)
	return &p
}

// Operation hides in all that an operation says.
func (h Hider) Operation(operation *Operation) *Operation {
	if h == nil {
		return operation
	}
	op := *operation
	if op.Message, op.Cause, op.Reason = h(op.Message), h.Cause(op.Cause), h.Cause(op.Reason); op.Wait != nil {
		op.Wait = new(*op.Wait)
		op.Wait.Reason, op.Wait.Cause = h(op.Wait.Reason), h.Cause(op.Wait.Cause)
	}
	op.Applied.Images = h.Texts(op.Applied.Images)
	op.Applied.Parameters = hideEach(h, op.Applied.Parameters, func(p *api.Info) { p.Value = h(p.Value) })
	op.Attempts = hideEach(h, op.Attempts, func(a *Attempt) {
		a.Message, a.Steps = h(a.Message), h.steps(a.Steps)
	})
	return &op
}

// Nodes hides in a tree.
func (h Hider) Nodes(nodes []*Node) []*Node {
	return hideEach(h, nodes, func(node **Node) {
		n := **node
		n.Health.Message, n.Fact, n.Images, n.URLs, n.Children = h(n.Health.Message), h(n.Fact), h.Texts(n.Images), h.URLs(n.URLs), h.Nodes(n.Children)
		*node = &n
	})
}

// Diff hides in a diff.
func (h Hider) Diff(d Diff) Diff {
	d.Before, d.After, d.Note = h.Text(d.Before), h.Text(d.After), h.Text(d.Note)
	d.Changes = hideEach(h, d.Changes, func(c *FieldChange) { c.Path = h(c.Path) })
	return d
}
