package generators

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	pageSize = 100
	maxPages = 400
)

// paging is how a host cuts a list into pages. A reply's links serve only to learn that there is more: they may name another host.
type paging struct {
	// size is the query for the first page, and is part of that for every other.
	size string
	// turn returns the items of a page, and the query for the next, which is empty after the last.
	turn func(p page) (items []json.RawMessage, next string)
}

// page is a reply, with how many pages and items came before it.
type page struct {
	header        http.Header
	body          json.RawMessage
	pages, before int
}

// part returns what of the body fits T. A list that is not there is nil, and one that is empty is not.
func part[T any](p page) (value T) {
	_ = json.Unmarshal(p.body, &value)
	return value
}

func nextIf(more bool, name string, value int) string {
	if !more {
		return ""
	}
	return fmt.Sprintf("&%s=%d", name, value)
}

// byNumber is GitHub's, GitLab's and Gitea's. Gitea makes pages as small as it likes, and for some lists gives only a total.
func byNumber(size string) paging {
	return paging{fmt.Sprintf("%s=%d", size, pageSize), func(p page) ([]json.RawMessage, string) {
		items := part[[]json.RawMessage](p)
		total, _ := strconv.Atoi(p.header.Get("X-Total-Count"))
		linked := p.header.Get("X-Next-Page") != "" || strings.Contains(strings.Join(p.header.Values("Link"), ","), `rel="next"`)
		if !linked && len(items) == 0 && total > p.before {
			return nil, ""
		}
		return items, nextIf(linked || total > p.before+len(items), "page", p.pages+2)
	}}
}

var (
	bitbucketCloudPages = paging{"pagelen=50", func(p page) ([]json.RawMessage, string) {
		reply := part[struct {
			Values []json.RawMessage
			Next   string
		}](p)
		return reply.Values, nextIf(reply.Next != "", "page", p.pages+2)
	}}
	bitbucketServerPages = paging{fmt.Sprint("limit=", pageSize), func(p page) ([]json.RawMessage, string) {
		reply := part[struct {
			Values        []json.RawMessage
			IsLastPage    bool
			NextPageStart int
		}](p)
		if !reply.IsLastPage && reply.NextPageStart == 0 {
			return nil, ""
		}
		return reply.Values, nextIf(!reply.IsLastPage, "start", reply.NextPageStart)
	}}
	// Azure DevOps does not say whether there is more, so only an empty page is the last.
	azurePages = paging{fmt.Sprint("$top=", pageSize), func(p page) ([]json.RawMessage, string) {
		items := part[struct{ Value []json.RawMessage }](p).Value
		return items, nextIf(len(items) > 0, "$skip", p.before+len(items))
	}}
)

// listed is an item of a list. Its key is empty if the reply was something else.
type listed interface{ key() string }

var errNoList = errors.New("was not found")

// listAll reads a list of several pages twice. An item that goes between two pages shifts the rest,
// and the one that is then skipped would lose its app.
func listAll[T listed](ctx context.Context, s server, address string) ([]T, error) {
	var all []T
	position := map[string]int{}
	note := func(item T) {
		if at, known := position[item.key()]; known {
			all[at] = item
		} else {
			position[item.key()], all = len(all), append(all, item)
		}
	}
	pages, err := readPages(ctx, s, address, note)
	if err == nil && pages > 1 {
		_, err = readPages(ctx, s, address, note)
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

func readPages[T listed](ctx context.Context, s server, address string, note func(T)) (int, error) {
	if strings.Contains(address, "?") {
		address += "&" + s.paging.size
	} else {
		address += "?" + s.paging.size
	}
	for p, next := (page{}), ""; p.pages < maxPages; {
		var err error
		if p.header, err = s.call(ctx, http.MethodGet, address+next, nil, &p.body); isNotFound(err) && p.pages == 0 {
			return 0, fmt.Errorf("%w: %w", errNoList, err)
		} else if err != nil {
			return 0, err
		}
		var raw []json.RawMessage
		raw, next = s.paging.turn(p)
		items := make([]T, len(raw))
		for i := range raw {
			err = errors.Join(err, json.Unmarshal(raw[i], &items[i]))
		}
		if raw == nil || err != nil || slices.ContainsFunc(items, func(item T) bool { return item.key() == "" }) {
			return 0, fmt.Errorf("the reply of %s is not a whole page of the list that was asked for. Check api", s.name)
		}
		for _, item := range items {
			note(item)
		}
		if p.pages, p.before = p.pages+1, p.before+len(items); next == "" {
			return p.pages, nil
		}
	}
	return 0, fmt.Errorf("a list of %s has more than %d pages", s.name, maxPages)
}

func isNotFound(err error) bool {
	status, _ := errors.AsType[*statusError](err)
	return status != nil && status.code == http.StatusNotFound
}

// get returns nil if the host has no such thing.
func get[T any](ctx context.Context, s server, address string) (*T, error) {
	reply := new(T)
	if _, err := s.call(ctx, http.MethodGet, address, nil, reply); isNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return reply, nil
}
