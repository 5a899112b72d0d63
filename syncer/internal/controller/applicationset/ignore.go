package applicationset

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"headway/syncer/api"
	jq "headway/syncer/internal/diff"
	"headway/syncer/internal/kube/fields"
)

// ignore gives the ignored fields of wanted their live values.
func (u *updater) ignore(ctx context.Context, live, wanted api.SetTemplate) (api.SetTemplate, error) {
	rules := slices.DeleteFunc(slices.Clone(u.set.Spec.IgnoreApplicationDifferences), func(rule api.IgnoreAppDifference) bool {
		return rule.Name != "" && rule.Name != live.Metadata.Name
	})
	if len(rules) == 0 {
		return wanted, nil
	}
	from, err := u.withIgnored(ctx, live, rules)
	if err != nil {
		return wanted, err
	}
	to, err := u.withIgnored(ctx, wanted, rules)
	if err != nil {
		return wanted, err
	}
	data, err := json.Marshal(mergeIgnoring(from, to))
	if err != nil {
		return wanted, err
	}
	var blended api.SetTemplate
	err = json.Unmarshal(data, &blended)
	return blended, err
}

func (u *updater) withIgnored(ctx context.Context, app api.SetTemplate, rules []api.IgnoreAppDifference) (ignorable, error) {
	m := ignorable{value: fields.Plain(app)}
	for _, rule := range rules {
		for _, pointer := range rule.JSONPointers {
			if !strings.HasPrefix(pointer, "/") {
				return m, fmt.Errorf("the JSON pointer %q must begin with /", pointer)
			}
			if path, ok := fields.Resolve(m.value, pointer); ok {
				m.ignored = append(m.ignored, path)
			}
		}
		for _, expression := range rule.JQPathExpressions {
			paths, err := u.picks.pick(ctx, expression, fields.Map(m.value))
			if err != nil {
				return m, fmt.Errorf("%s %w", expression, err)
			}
			m.ignored = append(m.ignored, paths...)
		}
	}
	return m, nil
}

// picks remembers what jq expressions have picked in this pass and the last, so that a set at rest runs none.
type picks struct {
	mu          sync.Mutex
	last, paths map[[sha256.Size]byte][]fields.Path
	// failed keeps a pass from spending the limits of an expression once for each app.
	failed map[string]error
}

func (p *picks) nextPass() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last, p.paths, p.failed = p.paths, map[[sha256.Size]byte][]fields.Path{}, map[string]error{}
}

// pick holds the lock throughout, as the calls of one expression run one at a time anyway.
func (p *picks) pick(ctx context.Context, expression string, app map[string]any) ([]fields.Path, error) {
	data, err := json.Marshal([]any{expression, app})
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(data)
	p.mu.Lock()
	defer p.mu.Unlock()
	paths, known := p.paths[key]
	if !known {
		paths, known = p.last[key]
	}
	if !known {
		if p.failed[expression] == nil {
			paths, p.failed[expression] = jq.Pick(ctx, expression, app)
		}
		if err := p.failed[expression]; err != nil {
			return nil, err
		}
	}
	p.paths[key] = paths
	return paths, nil
}
