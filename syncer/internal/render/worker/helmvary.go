package worker

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"headway/syncer/internal/manifest"
)

const mostPointers = 5

// varyingFuncs are the template functions whose result is random or the time, and tpl, which may call any.
var varyingFuncs = regexp.MustCompile(`\b(rand[A-Z]\w*|uuidv4|now|ago|shuffle|gen[A-Z]\w*|htpasswd|bcrypt|encryptAES|tpl)\b`)

// mayVary spares a chart that calls none of them the second render.
func mayVary(ch *chart.Chart) bool {
	return slices.ContainsFunc(ch.Templates, func(file *common.File) bool { return varyingFuncs.Match(file.Data) }) ||
		slices.ContainsFunc(ch.Dependencies(), mayVary)
}

// later differs from now in every part of a date, so that any format shows it.
func later() time.Time { return time.Now().AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second) }

// warnOfDifferences names what differs between two renders of one chart. Hooks are never compared, so they may.
func (b *build) warnOfDifferences(first, second []object) {
	for i, obj := range first[:min(len(first), len(second))] {
		pointers := differences("", obj.Object, second[i].Object)
		b.output.Varies = b.output.Varies || len(pointers) > 0
		if len(pointers) == 0 || manifest.AnnotationsOf(obj.Unstructured).IsHook() {
			continue
		}
		ref := manifest.RefOf(obj.Unstructured)
		if slices.Contains(pointers, "/metadata/name") {
			b.warn("%s renders differently each time: the name of a %s changes, so each new render makes another one. Give it a fixed name.", obj.origin, ref.Kind)
			continue
		}
		list := strings.Join(pointers[:min(len(pointers), mostPointers)], ", ")
		rule := fmt.Sprintf("kind: %s, name: %s, jsonPointers: [%s]", ref.Kind, ref.Name, list)
		if ref.Group != "" {
			rule = "group: " + ref.Group + ", " + rule
		}
		b.warn("%s renders differently each time: in %s, %s comes from a random or time function, so it changes with each new render. "+
			"Set it in the values, or add {%s} to ignoreDifferences with the sync option RespectIgnoreDifferences=true.", obj.origin, ref.Short(), list, rule)
	}
}

// differences returns the JSON pointers at which two values differ.
func differences(at string, a, b any) []string {
	var found []string
	switch first := a.(type) {
	case map[string]any:
		if second, ok := b.(map[string]any); ok && slices.Equal(slices.Sorted(maps.Keys(first)), slices.Sorted(maps.Keys(second))) {
			for _, key := range slices.Sorted(maps.Keys(first)) {
				found = append(found, differences(at+"/"+pointerEscapes.Replace(key), first[key], second[key])...)
			}
			return found
		}
	case []any:
		if second, ok := b.([]any); ok && len(first) == len(second) {
			for i := range first {
				found = append(found, differences(at+"/"+strconv.Itoa(i), first[i], second[i])...)
			}
			return found
		}
	}
	if reflect.DeepEqual(a, b) {
		return nil
	}
	// The API server keeps a Secret's stringData as data, and a rule must name it so.
	if key, ok := strings.CutPrefix(at, "/stringData/"); ok {
		at = "/data/" + key
	}
	return []string{at}
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")
