package health

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/pattern"
)

// Rules are the health scripts of the settings. They are safe for concurrent use.
type Rules struct {
	exact map[string]*script
	// globs has the longest pattern, and so the most specific, first.
	globs  []*script
	digest string
}

// NewRules compiles Lua scripts, keyed by "group/Kind" ("Kind" in the core group) or by a glob of that.
// A script that does not compile is returned as a problem, and fails the objects that it is for.
func NewRules(sources map[string]string) (rules *Rules, problems []error) {
	rules = &Rules{exact: map[string]*script{}}
	if len(sources) == 0 {
		return rules, nil
	}
	digest := sha256.New()
	for _, target := range slices.Sorted(maps.Keys(sources)) {
		digest.Write(fmt.Appendf(nil, "%q%q", target, sources[target]))
		script := compile(target, sources[target])
		if script.err != nil {
			problems = append(problems, script.failure(script.err))
		}
		if strings.ContainsAny(target, "*?[{") {
			rules.globs = append(rules.globs, script)
		} else {
			rules.exact[target] = script
		}
	}
	slices.SortStableFunc(rules.globs, func(a, b *script) int { return len(b.target) - len(a.target) })
	rules.digest = hex.EncodeToString(digest.Sum(nil))
	return rules, problems
}

// Digest changes when a script does. It is empty when there are none.
func (r *Rules) Digest() string {
	if r == nil {
		return ""
	}
	return r.digest
}

// Approximates reports whether Argo CD has a rule for a kind that Headway judges by standard conditions only.
func (r *Rules) Approximates(kind schema.GroupKind) bool {
	return holdsWaves(kind) && operatorRule(kind) == nil && r.script(kind) == nil
}

func (r *Rules) script(kind schema.GroupKind) *script {
	if r.Digest() == "" {
		return nil
	}
	target := strings.TrimPrefix(kind.Group+"/"+kind.Kind, "/")
	if script, ok := r.exact[target]; ok {
		return script
	}
	for _, script := range r.globs {
		if pattern.Match(script.target, target) {
			return script
		}
	}
	return nil
}
