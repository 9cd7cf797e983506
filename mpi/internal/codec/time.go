package codec

import (
	"sync"
	"time"
)

// A time.Time's own method encodes its offset from UTC and not its location, without which it
// prints differently and knows nothing of daylight saving time. So it travels as its seconds, its
// nanoseconds, its zone's offset and abbreviation, and its location's name, or "" for a fixed zone.

func (e *encoder) time(t *time.Time) {
	abbreviation, offset := t.Zone()
	location := t.Location().String()
	switch start, end := t.ZoneBounds(); {
	case t.Location() == time.Local:
		location = "Local"
	case t.Location() != time.UTC && location == abbreviation && start.IsZero() && end.IsZero():
		location = ""
	}
	e.number(int(t.Unix()))
	e.number(t.Nanosecond())
	e.number(offset)
	e.data = appendText(e.data, abbreviation)
	e.data = appendText(e.data, location)
}

// time falls back on a fixed zone if this host does not know the location, or has other rules for it.
func (d *decoder) time(t *time.Time) {
	*t = time.Unix(int64(d.number()), int64(d.number()))
	offset, abbreviation, location := d.number(), d.text(), d.text()
	if len(location) > 0 {
		*t = t.In(loadLocation(string(location)))
		if zone, here := t.Zone(); zone == string(abbreviation) && here == offset {
			return
		}
	}
	*t = t.In(time.FixedZone(string(abbreviation), offset))
}

var locations sync.Map // from a name to its *time.Location, which takes a file to load

// loadLocation returns UTC for a name that this host does not know.
func loadLocation(name string) *time.Location {
	if location, known := locations.Load(name); known {
		return location.(*time.Location)
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		location = time.UTC
	}
	locations.Store(name, location)
	return location
}
