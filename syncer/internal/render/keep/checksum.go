package keep

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/internal/render/worker"
)

const (
	// annotationOutdated lists other tools' checksums of an object that no longer hold, so that pods restart even if a sync ends half done.
	annotationOutdated = "headway/outdated-checksums"
	shortestChecksum   = 8
)

// checksum is a field that is there to restart pods when a generated object changes. Charts compute it by running the
// object's template a second time, so it is a hash of random values that are kept nowhere, and cannot be computed again.
type checksum struct {
	in *template
	field
	subjects []*template
}

func checksumsOf(templates []*template, flat, distinct []worker.Checksum) []checksum {
	flatten := flattener(templates)
	var checksums []checksum
	for _, t := range templates {
		for _, f := range t.fields {
			at := slices.IndexFunc(distinct, func(c worker.Checksum) bool { return strings.HasPrefix(c.Sum, f.distinct) })
			if at < 0 || at >= len(flat) || isSecret(t.id.ref) || len(f.flat) < shortestChecksum || !strings.HasPrefix(flat[at].Sum, f.flat) ||
				flatten.Replace(distinct[at].Input) == flat[at].Input {
				continue
			}
			subjects, byKey := subjectsOf(flat[at].Input, t, templates)
			inMetadata := slices.Contains(f.path, "annotations") || slices.Contains(f.path, "labels") || slices.Contains(f.path, "podAnnotations")
			if len(subjects) > 0 && (inMetadata || byKey) {
				checksums = append(checksums, checksum{t, f, subjects})
			}
		}
	}
	return checksums
}

// subjectsOf finds the objects whose generated values a hash was taken of. Flat values repeat, so keys and names decide.
func subjectsOf(input string, self *template, templates []*template) (subjects []*template, byKey bool) {
	const hasValue, hasName, hasKey = 1, 2, 4
	best := hasValue
	for _, t := range templates {
		score := 0
		for _, f := range t.fields {
			if t == self || !strings.Contains(input, f.flat) && !slices.ContainsFunc(f.pattern.leaves(), func(h hole) bool {
				return strings.Contains(input, h.flat) || strings.Contains(input, base64.StdEncoding.EncodeToString([]byte(h.flat)))
			}) {
				continue
			}
			score |= hasValue
			if key, ok := f.path[len(f.path)-1].(string); ok && len(f.path) == 2 && strings.Contains(input, key) {
				score |= hasKey
			}
		}
		if score > 0 && slices.ContainsFunc(strings.FieldsFunc(input, isQuoteOrSpace), func(word string) bool { return word == t.id.ref.Name }) {
			score |= hasName
		}
		if score > best {
			best, subjects = score, nil
		}
		if score == best {
			subjects = append(subjects, t)
		}
	}
	return subjects, best&hasKey != 0
}

func isQuoteOrSpace(r rune) bool { return strings.ContainsRune("\"' \t\r\n,", r) }

func isChecksum(checksums []checksum, t *template, f field) bool {
	return slices.ContainsFunc(checksums, func(c checksum) bool { return c.in.id == t.id && slices.Equal(c.path, f.path) })
}

// setChecksums gives each checksum a value that changes only when its text or its subjects' values do. It returns those values.
func (r *resolution) setChecksums(checksums []checksum, rendered rendering) []string {
	var written []string
	for _, c := range checksums {
		o := rendered.byID[c.in.id]
		if o == nil {
			continue
		}
		path, ok := c.in.locate(o.edit(), c.field)
		if !ok {
			continue
		}
		value := c.value(rendered)
		if o.live != nil {
			// What another tool has written stays, since any new value would restart the pods.
			if live := c.in.textIn(o.live.Object, c.field); live != "" && !isSigned(live) && !r.outdates(c, live, rendered) {
				value = live
			}
		}
		c.set(o.content, path, value)
		written = append(written, value)
	}
	return written
}

func (c checksum) value(rendered rendering) string {
	sum := sha512.New()
	_, _ = fmt.Fprintln(sum, c.flat)
	for _, t := range c.subjects {
		// A hook that is deleted after its sync leaves nothing to get the same values from.
		if o := rendered.byID[t.id]; o != nil && (!t.manifest.Annotations.IsHook() || !t.manifest.Annotations.DeletePolicy().OnSuccess && !t.runsOnce()) {
			for _, f := range t.fields {
				_, _ = fmt.Fprintf(sum, "%q\n", t.textIn(o.edit(), f))
			}
		}
	}
	// It begins with a letter, so that nothing takes it for a number.
	return signed(fmt.Sprintf("c%x", sum.Sum(nil))[:len(c.flat)])
}

// signed ends a checksum with a hash of its beginning, which tells Headway's from those of other tools.
func signed(value string) string {
	const longestSignature = 8
	body := value[:len(value)-min(len(value)/4, longestSignature)]
	return fmt.Sprintf("%s%x", body, sha256.Sum256([]byte(body)))[:len(value)]
}

func isSigned(value string) bool { return len(value) >= shortestChecksum && signed(value) == value }

// outdates reports whether a subject has changed, or is about to, since another tool wrote a checksum.
func (r *resolution) outdates(c checksum, live string, rendered rendering) bool {
	mark, outdated := live[:min(len(live), shortestChecksum)], false
	for _, t := range c.subjects {
		o := rendered.byID[t.id]
		if o == nil {
			continue
		}
		earlier := r.Memory.get(r.Input, t)
		if o.live != nil {
			earlier = o.live.Object
		}
		keepAnnotation(o, annotationOutdated)
		marks := strings.Fields(annotationOf(o.edit(), annotationOutdated))
		switch {
		case slices.Contains(marks, mark) || slices.Contains(strings.Fields(annotationOf(earlier, annotationOutdated)), mark):
		case earlier == nil && t.manifest.Annotations.IsHook(), earlier != nil && len(changesTo(earlier, o.content)) == 0:
			continue
		}
		if outdated = true; !slices.Contains(marks, mark) {
			annotate(o, annotationOutdated, strings.Join(append(marks, mark), " "))
		}
	}
	return outdated
}
