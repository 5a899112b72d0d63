package harness

import (
	"net/http"
	"strconv"
	"strings"

	"headway/syncer/model"
	"headway/test/sandbox/scope"
)

// Record returns an operation from the history, with its steps and evidence.
func (h *Headway) Record(operationID string) *model.Operation {
	h.t.Helper()
	op := &model.Operation{}
	h.Admin().JSON(http.MethodGet, "/api/v1/operations/"+operationID, nil, op)
	return op
}

// System returns what the System page shows.
func (h *Headway) System() *model.System {
	h.t.Helper()
	system := &model.System{}
	h.Admin().JSON(http.MethodGet, "/api/v1/system", nil, system)
	return system
}

// Metric returns the sum of the series that begin with prefix, which is a name and perhaps labels.
func (h *Headway) Metric(prefix string) (sum float64) {
	h.t.Helper()
	for line := range strings.Lines(h.Admin().Get("/metrics")) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			scope.Check(h.t, err)
			sum += value
		}
	}
	return sum
}
