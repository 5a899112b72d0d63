package render

import (
	"cmp"
	"context"
	"fmt"

	"headway/syncer/internal/source"
	"headway/syncer/internal/source/integrity"
)

// unverified says why the project does not accept the revisions, if it does not. An error means that it cannot tell.
func (c *call) unverified(ctx context.Context) (refusal, err error) {
	var all []string
	for i := range c.Sources {
		problems, refusal, err := c.problemsOf(ctx, i, c.trees[i])
		if refusal != nil || err != nil {
			return refusal, err
		}
		for _, problem := range problems {
			if len(c.Sources) > 1 {
				problem = fmt.Sprintf("source %s: %s", cmp.Or(c.Sources[i].Name, fmt.Sprintf("%d of %d", i+1, len(c.Sources))), problem)
			}
			all = append(all, problem)
		}
	}
	return integrity.Refusal(all), nil
}

// problemsOf checks one tree of a source. refusal is a demand that cannot be understood.
func (c *call) problemsOf(ctx context.Context, position int, tree *source.Tree) (problems []string, refusal, err error) {
	if c.Signing == nil {
		return nil, nil, nil
	}
	policy, refusal := c.Signing(c.Sources[position])
	if policy == nil {
		return nil, refusal, nil
	}
	subject := integrity.Subject{Spec: source.SpecOf(c.Sources[position]), Tree: tree}
	if c.pinned(position) {
		subject.Pinned = c.Revisions[position]
	}
	problems, err = integrity.Problems(ctx, c.pass, c.Settings, *policy, subject)
	return problems, nil, err
}
