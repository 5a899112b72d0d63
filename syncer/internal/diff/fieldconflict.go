package diff

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

const (
	// fightHeals is how often a field must be put back, with no more than fightGap between, to count as fought over.
	fightHeals = 3
	fightGap   = 15 * time.Minute
)

type healKey struct {
	app string
	ref model.Ref
}

// heals counts how often one manifest has been written over the same drifted fields.
type heals struct {
	manifest digest
	drift    []model.FieldChange
	count    int
	last     time.Time
}

func (h heals) over() bool { return time.Since(h.last) > fightGap }

func (c *Cache) noteHeal(app string, item Item) {
	if len(item.drift) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := healKey{app, item.Ref}
	before := c.heals[key]
	again := slices.DeleteFunc(slices.Clone(item.drift), func(now model.FieldChange) bool {
		return !slices.ContainsFunc(before.drift, func(then model.FieldChange) bool { return then.Path == now.Path })
	})
	if before.manifest != item.sum || before.over() || len(again) == 0 {
		again, before.count = item.drift, 0
	}
	c.heals[key] = heals{manifest: item.sum, drift: again, count: before.count + 1, last: time.Now()}
}

// noteFieldConflicts names the fields that are healed again and again, until a rule ignores them or they have been left alone.
func (c *comparison) noteFieldConflicts() {
	for _, item := range c.result.Items {
		c.Cache.mu.Lock()
		h := c.Cache.heals[healKey{c.ID, item.Ref}]
		c.Cache.mu.Unlock()
		if h.count < fightHeals || h.over() || h.manifest != item.sum {
			continue
		}
		var pointers []string
		for _, change := range h.drift {
			pointers = append(pointers, change.Path)
		}
		if c.rules.of(item.Ref).covers(pointers, h.drift[0].Manager) {
			continue
		}
		otherManager := h.drift[0].Manager
		if otherManager == "" || kube.IsOwnManager(otherManager) {
			otherManager = "something else"
		}
		c.report.add(api.ComparisonWarning, fmt.Sprintf("%s: %s keeps changing %s, and each sync puts it back. Take the field out of the manifest, or %s",
			item.Ref, otherManager, strings.Join(pointers, ", "), suggestion(item.Ref, pointers)))
	}
}

// covers reports whether a rule names the first field or its manager. What an expression picks takes the live object to tell.
func (g ignoring) covers(pointers []string, manager string) bool {
	return slices.ContainsFunc(g.rules, func(rule api.IgnoreDifference) bool {
		return slices.Contains(rule.ManagedFieldsManagers, manager) || slices.ContainsFunc(rule.JSONPointers, func(outer string) bool {
			return strings.HasPrefix(pointers[0]+"/", outer+"/")
		})
	})
}

func suggestion(ref model.Ref, pointers []string) string {
	rule := api.IgnoreDifference{Group: ref.Group, Kind: ref.Kind, Name: ref.Name, JSONPointers: pointers}
	return fmt.Sprintf("add %s to ignoreDifferences, with the sync option RespectIgnoreDifferences=true", encode(rule))
}
