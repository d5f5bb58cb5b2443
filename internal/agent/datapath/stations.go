package datapath

import (
	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
)

// NextStations waits for news of stations, and returns all that there is. It fails only after StopReports or Close.
func (d *Datapath) NextStations() (all []forwarding.StationNews, err error) {
	for len(all) == 0 || (d.stationNews.reader.AvailableBytes() > 0 && len(all) < fabric.MaxStations) {
		news, err := d.stationNews.next()
		if err != nil {
			return nil, err
		}
		all = append(all, forwarding.StationNews{
			Station:  fabric.Station{VLAN: news.Station.Vlan, MAC: news.Station.Mac},
			Uplink:   int(news.Station.Ifindex),
			CameInBy: int(news.CameInBy),
			Gone:     news.Gone != 0,
		})
	}
	return all, nil
}
