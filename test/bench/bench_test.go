//go:build linux

package bench

import (
	"strings"
	"testing"
	"time"
)

// The counts hold at any size and on any machine, so they are asserted. The times are not.
func TestFleetCostsNoNeedlessRequests(t *testing.T) {
	var out strings.Builder
	if err := Run(t.Context(), Options{Scenarios: []string{"fleet"}, Apps: commitSamples + 3, Scale: len(tools), Rest: time.Second}, &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"| 1.0; 0 |", "| 0 writes;", "; 0 renders, 0 applies, 0 dry runs |"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}
