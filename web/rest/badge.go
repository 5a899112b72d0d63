package rest

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"slices"
	"strings"

	"cmp"

	"headway/syncer/api"
)

const (
	svgType = "image/svg+xml"
	// A badge's text is drawn to a fixed width for each letter, as the reader's font is not known.
	letterWidth, padding = 7, 6
	gray                 = "#57606a"
)

var badgeColors = map[string]string{
	string(api.Healthy): "#1a7f37", string(api.Progressing): "#0969da", string(api.Degraded): "#cf222e", string(api.Missing): "#9a6700",
	string(api.Synced): "#1a7f37", string(api.OutOfSync): "#9a6700",
}

// badge says Unknown of every app while badges are off.
func (a system) badge(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	flag := func(name string) bool { return strings.EqualFold(query.Get(name), "true") }
	id := ""
	if name := query.Get("name"); name != "" {
		id = a.Apps.ID(query.Get("namespace"), name)
	}
	statuses, enabled := a.Apps.Badge(r.Context(), id, query["project"])
	words := []string{string(api.HealthUnknown), string(api.SyncUnknown)}
	switch {
	case len(statuses) > 0:
		words = sumUp(statuses)
	case enabled && id != "":
		words = []string{"Not Found"}
	}
	if id != "" && len(statuses) > 0 {
		if revision := syncedRevision(statuses[0], flag("keepFullRevision")); flag("revision") && revision != "" {
			words = append(words, revision)
		}
		if flag("showAppName") {
			words = slices.Insert(words, 0, query.Get("name"))
		}
	}
	w.Header().Set("Content-Type", svgType)
	w.Header().Set("Access-Control-Allow-Origin", "*")
	_, _ = io.WriteString(w, drawBadge(words)) // The caller has left.
	return nil
}

// sumUp returns the worst health, and a sync status that is Synced only if all are.
func sumUp(statuses []*api.ApplicationStatus) []string {
	health, sync := api.Healthy, api.Synced
	for _, status := range statuses {
		if own := cmp.Or(status.Health.Status, api.HealthUnknown); own.WorseThan(health) {
			health = own
		}
		if status.Sync.Status != api.Synced && sync != api.OutOfSync {
			sync = cmp.Or(status.Sync.Status, api.SyncUnknown)
		}
	}
	return []string{string(health), string(sync)}
}

func syncedRevision(status *api.ApplicationStatus, whole bool) string {
	if status.OperationState == nil || status.OperationState.SyncResult == nil {
		return ""
	}
	revision := cmp.Or(status.OperationState.SyncResult.AllRevisions()...)
	if whole || len(revision) < 40 {
		return revision
	}
	return strings.TrimPrefix(revision, "sha256:")[:7]
}

func drawBadge(words []string) string {
	var parts strings.Builder
	x := 0
	for _, word := range words {
		width := letterWidth*len(word) + 2*padding
		fmt.Fprintf(&parts, `<rect x="%d" width="%d" height="20" fill="%s"/><text x="%d" y="14" fill="#fff">%s</text>`,
			x, width, cmp.Or(badgeColors[word], gray), x+width/2, html.EscapeString(word))
		x += width
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="20" role="img" aria-label="%s" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" text-anchor="middle">%s</svg>`,
		x, html.EscapeString(strings.Join(words, ", ")), parts.String())
}
