// Another take beside the open one, kept at the same stage of the task.

import { html, useLayoutEffect, useRef } from "../html.js";
import { update } from "../store.js";
import { currentOf, episodesOf } from "./episodes.js";
import { consult, mediaUrl } from "./following.js";
import * as player from "./player.js";

/** With a selected take, or else the failed one that this resembles, or else the task's best. */
export function toggleComparison(review) {
  const { key, task, resemblance } = currentOf(review);
  const others = [...episodesOf(review).values()].filter((episode) => episode.key !== key);
  const other = others.find((episode) => review.selection.has(episode.key))
    ?? others.find((episode) => resemblance?.suspicion > 0.5 && episode.index === resemblance.like[0])
    ?? others.filter((episode) => episode.task === task).sort((a, b) => b.score - a.score)[0];
  if (review.compared || (other && review.hasCameras)) update(review, { compared: review.compared ? null : other.key });
  else update(review, { notice: "There is no other take with pictures to compare it with." });
}

export function Comparison({ review, episode, recording: { cameras, fps } }) {
  const video = useRef();
  const other = episodesOf(review).get(review.compared);
  useLayoutEffect(() => {
    let matching;
    const follow = () => {
      const element = video.current;
      if (!matching || !element || element.seeking) return;
      const time = (matching[player.frame()] + 0.5) / fps;
      if (Math.abs(element.currentTime - time) > 0.5 / fps) element.currentTime = time;
    };
    if (!other) return;
    consult(review, ["episodes", episode.index, "alignment", other.index]).then((frames) => {
      matching = frames;
      follow();
    });
    video.current.onseeked = video.current.onloadeddata = follow;
    return player.watch(follow);
  }, []);
  const camera = cameras.includes(review.enlarged) ? review.enlarged : cameras[0];
  return other && html`
    <figure id="comparison">
      <div class="picture">
        <video ref=${video} muted playsinline preload="auto" src=${mediaUrl(review, other, "video", camera)} />
      </div>
      <figcaption>Episode ${other.index}${other.verdict && `, ${other.verdict}ed`}, at the same stage of the task</figcaption>
    </figure>`;
}
