package keep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/render/worker"
)

// rank orders the places that an earlier value may come from.
type rank int

const (
	fromMemory rank = iota + 1
	fromHook
	fromObject
	fromSecret
)

// source is the best earlier value of a hole.
type source struct {
	text string
	rank rank
}

// slot is one generated field, with what the object's earlier states hold there.
type slot struct {
	*template
	field
	leaves []hole
	// keys tell each leaf's value wherever it shows.
	keys []pair
	// liveText is the whole live field, and own its value for each leaf.
	liveText string
	own      []string
	live     *Live
}

// merger puts earlier values into one render.
type merger struct {
	rendering
	templates []*template
	slots     []*slot
	sources   map[pair]source
	// renewed are the values that a person has asked to regenerate.
	renewed map[pair]bool
	// replaced are the calls whose earlier result is missing or no longer fits.
	replaced map[int]bool
}

func (r *resolution) merge(ctx context.Context, flat *worker.Output, checksums []checksum) (*merger, error) {
	m := &merger{sources: map[pair]source{}, renewed: map[pair]bool{}, replaced: map[int]bool{}}
	distinct := flat
	if len(flat.Draws) > 0 {
		var err error
		if distinct, err = r.render(ctx, worker.Script{Mode: worker.Distinct}); err != nil {
			return nil, err
		}
	}
	if slices.EqualFunc(flat.Manifests, distinct.Manifests, sameManifest) {
		m.rendering = renderingOf(flat, flat)
		return m, nil
	}
	m.templates = templatesOf(flat, distinct)
	if err := r.readEarlier(ctx, m, checksums); err != nil {
		return nil, err
	}
	known := m.known(flat.Draws, distinct.Draws)
	actual, err := r.render(ctx, worker.Script{Mode: worker.Real, Known: known})
	if errors.As(err, new(chartError)) {
		// A value that was set by hand may be no valid YAML where the template puts it. The holes take it all the same.
		known = nil
		actual, err = r.render(ctx, worker.Script{Mode: worker.Real})
	}
	if err != nil {
		return nil, err
	}
	for index, earlier := range known {
		if earlier.Values[0] != "" && (index >= len(actual.Draws) || !actual.Draws[index].Kept) {
			m.replaced[index] = true
		}
	}
	r.result.renewAt = actual.RenewAt
	m.rendering = renderingOf(flat, actual)
	derived := derivedValues{render: func() (*worker.Output, error) {
		return r.render(ctx, worker.Script{Mode: worker.Distinct, Known: m.settled(actual.Draws)})
	}, flat: flat}
	for _, s := range m.slots {
		if err := r.fill(m, s, &derived); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func renderingOf(flat, actual *worker.Output) rendering {
	rendered := rendering{byID: map[identity]*object{}}
	for _, m := range actual.Manifests {
		rendered.objects = append(rendered.objects, &object{manifest: m})
	}
	ids := identities(flat.Manifests)
	for i, j := range partners(flat.Manifests, actual.Manifests) {
		if j >= 0 {
			rendered.byID[ids[i]] = rendered.objects[j]
		}
	}
	return rendered
}

// readEarlier finds the earlier value of each hole, in the live objects or else in what this process has rendered before.
func (r *resolution) readEarlier(ctx context.Context, m *merger, checksums []checksum) error {
	lives, err := r.findLive(ctx, m.templates)
	if err != nil {
		return err
	}
	for _, t := range m.templates {
		ref := t.id.ref
		if lives[t] != nil {
			ref.Name = lives[t].GetName()
		}
		for _, f := range t.fields {
			if isChecksum(checksums, t, f) {
				continue
			}
			s := newSlot(t, f, lives[t])
			m.slots = append(m.slots, s)
			for _, key := range s.keys {
				m.renewed[key] = m.renewed[key] || r.regenerates(ref) && f.path.Pointer() != "/metadata/name"
			}
		}
	}
	for _, s := range m.slots {
		if s.live != nil && s.live.Owner != OtherApp {
			m.offer(s, s.own, s.rank(), r.isRegenerated(s.live.Object))
		}
		if remembered := r.Memory.get(r.Input, s.template); remembered != nil {
			m.offer(s, s.pattern.read(s.textIn(remembered, s.field)), fromMemory, r.isRegenerated(remembered))
		}
	}
	return nil
}

func newSlot(t *template, f field, live *Live) *slot {
	s := &slot{template: t, field: f, leaves: f.pattern.leaves(), live: live}
	for i, leaf := range s.leaves {
		key := leaf.pair
		if leaf.draw == nil && len(leaf.distinct) <= shortestStandIn {
			// Two short values may be equal by chance.
			key.distinct = fmt.Sprint(t.id, f.path, i)
		}
		s.keys = append(s.keys, key)
	}
	if live != nil {
		s.liveText = t.textIn(live.Object, f)
	}
	s.own = f.pattern.read(s.liveText)
	return s
}

func (s *slot) rank() rank {
	switch {
	case isSecret(s.id.ref):
		return fromSecret
	case s.runsOnce():
		return fromHook
	}
	return fromObject
}

// offer takes a value that is being regenerated only from an object that this operation has already given it to.
func (m *merger) offer(s *slot, values []string, from rank, isRegenerated bool) {
	for i, key := range s.keys {
		if values[i] != "" && from > m.sources[key].rank && (isRegenerated || !m.renewed[key]) {
			m.sources[key] = source{values[i], from}
		}
	}
}

// pemLineStart is the indentation or the escape that a template has put between the lines of a certificate.
var pemLineStart = regexp.MustCompile(`(\\n|\r?\n)[ \t]*`)

// known returns the earlier results of the calls that show in the manifests.
func (m *merger) known(flat, distinct []worker.Draw) map[int]worker.Known {
	known := map[int]worker.Known{}
	flatten := flattener(m.templates)
	for _, s := range m.slots {
		for i, leaf := range s.leaves {
			if leaf.draw == nil {
				continue
			}
			index, text := leaf.draw.index, m.sources[s.keys[i]].text
			if _, ok := known[index]; !ok {
				draw := distinct[index]
				known[index] = worker.Known{Func: draw.Func, Values: make([]string, len(draw.Values)), Check: flatten.Replace(draw.Args) == flat[index].Args}
			}
			if leaf.shape == worker.PEMShape {
				text = pemLineStart.ReplaceAllString(strings.TrimSpace(text), "\n")
			}
			known[index].Values[leaf.draw.value] = text
			m.replaced[index] = m.replaced[index] || text == ""
		}
	}
	for index := range known {
		if m.replaced[index] {
			clear(known[index].Values) // A certificate is of no use without its key.
		}
	}
	return known
}

// flattener turns Distinct text into Flat text, as far as its generated parts can be read back from the objects.
func flattener(templates []*template) *strings.Replacer {
	var pairs []string
	var add func(p *pattern)
	add = func(p *pattern) {
		for _, h := range p.holes {
			if h.inner != nil {
				pairs = append(pairs, h.distinct, h.flat)
				add(h.inner)
			} else if h.draw != nil && h.distinct != "" {
				pairs = append(pairs, h.distinct, h.flat)
			}
		}
	}
	for _, t := range templates {
		for _, f := range t.fields {
			add(f.pattern)
		}
	}
	return strings.NewReplacer(pairs...)
}

// settled returns the results that the next render will find again, because an object that stays holds them.
func (m *merger) settled(actual []worker.Draw) map[int]worker.Known {
	known := map[int]worker.Known{}
	for _, s := range m.slots {
		for _, leaf := range s.leaves {
			if leaf.draw == nil || leaf.draw.index >= len(actual) || s.runsOnce() || s.live != nil && s.live.Owner == OtherApp {
				continue
			}
			draw := actual[leaf.draw.index]
			if leaf.draw.value >= len(draw.Values) || !draw.Kept && !m.replaced[leaf.draw.index] {
				continue
			}
			if _, ok := known[leaf.draw.index]; !ok {
				known[leaf.draw.index] = worker.Known{Func: draw.Func, Values: slices.Repeat([]string{"unknown"}, len(draw.Values))}
			}
			known[leaf.draw.index].Values[leaf.draw.value] = draw.Values[leaf.draw.value]
		}
	}
	return known
}

// derivedValues is a render in which only the settled calls give their real results. What comes out as in the real render derives from those alone.
type derivedValues struct {
	render func() (*worker.Output, error)
	flat   *worker.Output
	byID   map[identity]*object
}

func (d *derivedValues) of(s *slot) ([]string, error) {
	if d.byID == nil {
		output, err := d.render()
		if errors.As(err, new(chartError)) {
			output = &worker.Output{}
		} else if err != nil {
			return nil, err
		}
		d.byID = renderingOf(d.flat, output).byID
	}
	if d.byID[s.id] == nil {
		return nil, nil
	}
	value, _ := fields.Get(d.byID[s.id].edit(), s.path)
	return s.pattern.readFresh(textOf(value)), nil
}

// fill decides each value of one field.
func (r *resolution) fill(m *merger, s *slot, derived *derivedValues) error {
	o := m.byID[s.id]
	if o == nil {
		return nil
	}
	o.live = s.live
	value, _ := fields.Get(o.edit(), s.path)
	values := s.pattern.readFresh(textOf(value))
	isRenewed := slices.ContainsFunc(s.keys, func(key pair) bool { return m.renewed[key] })
	if isRenewed {
		r.markRegenerated(o)
	}
	// Where the holes cannot be told, the whole field stays as it is.
	if s.liveText != "" && !isRenewed && (values == nil || s.pattern.isBare() && slices.Contains(s.own, "")) {
		s.set(o.content, s.path, s.liveText)
		return nil
	}
	if values == nil {
		return nil
	}
	for i, leaf := range s.leaves {
		earlier := m.earlier(s, i)
		if earlier == "" || earlier == values[i] {
			continue
		}
		if leaf.draw == nil && (s.live == nil || s.live.Owner != OtherApp) {
			again, err := derived.of(s)
			if err != nil {
				return err
			}
			if again != nil && again[i] == values[i] {
				continue
			}
		}
		values[i] = earlier
	}
	s.set(o.content, s.path, s.pattern.fill(values))
	return nil
}

// earlier returns the value that a leaf is to keep, or "" if it takes what the chart has rendered.
func (m *merger) earlier(s *slot, i int) string {
	leaf, own, best := s.leaves[i], s.own[i], m.sources[s.keys[i]]
	if m.renewed[s.keys[i]] {
		own = ""
	}
	switch {
	case own != "" && s.live.Owner == OtherApp:
		// It stays where it is, and the chart never sees it.
		return own
	case leaf.draw != nil && m.replaced[leaf.draw.index]:
		return ""
	case own != "" && s.rank() >= best.rank:
		return own
	case leaf.shape == worker.PEMShape:
		return "" // The chart has been given it, and has indented it for this place.
	}
	return cmp.Or(best.text, own)
}
