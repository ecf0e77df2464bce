--
-- PostgreSQL database dump
--

\restrict ls7S1mavAhwiHjNHVYQf70a3aBHP8caMvAd2Ai3tqSMPD4Se4v1hTV4aoJ4ilz0

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: audit_checkpoints; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_checkpoints (
    name text NOT NULL,
    seq bigint NOT NULL,
    hash text NOT NULL,
    signature text NOT NULL
);


--
-- Name: audit_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_migrations (
    version bigint NOT NULL
);


--
-- Name: audit_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_records (
    seq bigint NOT NULL,
    time_ms bigint NOT NULL,
    tenant text NOT NULL,
    caller text NOT NULL,
    tool text NOT NULL,
    outcome text NOT NULL,
    record text NOT NULL,
    hash text NOT NULL,
    CONSTRAINT audit_records_seq_check CHECK ((seq > 0))
);


--
-- Data for Name: audit_checkpoints; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.audit_checkpoints VALUES ('first', 0, '', '6b4e70b1f5cb04a5607846ccb743b2c0c3dbb223e6f315d3300b9790a01f212499ea231bff00f03f0376fbc06aff9bd9cec88a4836408843a9086984ae659101');
INSERT INTO public.audit_checkpoints VALUES ('last', 12, '2e4dbf2e88e01094e6a11cf1f9aae01832dadfacc95f0a347b25370a26fc4c8c', '4d243d9e9679ed2ffb51788caa89a627f22e89a9c06a98fd601c83bd4a41f94b03f4fe254f6e0effcb4665aacc6413494412469b8fbfd66639a6f664c367fe05');


--
-- Data for Name: audit_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.audit_migrations VALUES (1);


--
-- Data for Name: audit_records; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.audit_records VALUES (1, 1798760240979, 'acme', 'alice', 'pay', 'started', '{"time":"2026-12-31T23:37:20.979Z","event":"tool_call","call_id":"839e05a2c3e741a0","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"pay","version":"1.0.0","resource":"support/pay","risk":"Write","arguments_digest":"1ced79ba51100d90dd2bb234143c1942","decision":"allowed","outcome":"started","reason":null,"approver":null,"backend_status":null,"duration_ms":10.863,"trace_id":"4c306cae0b01e909b932d693a78c03f7"}', '403de78ccb8548e88a130f879c51ea0c499498b967eb8cc4b88a0a45284b8f3e');
INSERT INTO public.audit_records VALUES (2, 1798760240993, 'acme', 'alice', 'pay', 'ok', '{"time":"2026-12-31T23:37:20.993Z","event":"tool_call","call_id":"839e05a2c3e741a0","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"pay","version":"1.0.0","resource":"support/pay","risk":"Write","arguments_digest":"1ced79ba51100d90dd2bb234143c1942","decision":"allowed","outcome":"ok","reason":null,"approver":null,"backend_status":200,"duration_ms":25.056,"trace_id":"4c306cae0b01e909b932d693a78c03f7"}', 'e061b31be398aa9ef8cc0e88848a80ac72d9186202c63ad5ba420c1ae5e89be6');
INSERT INTO public.audit_records VALUES (3, 1798760241007, 'acme', 'alice', 'ship', 'started', '{"time":"2026-12-31T23:37:21.007Z","event":"tool_call","call_id":"addb5881093de14e","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"ship","version":"1.0.0","resource":"support/ship","risk":"Write","arguments_digest":"095827221c849257357743e5a98721bc","decision":"allowed","outcome":"started","reason":null,"approver":null,"backend_status":null,"duration_ms":4.975,"trace_id":"bda9bb55061e06448cab7b6bed1fe32a"}', '8d45197e9abb2d73b749ec12c413e58cb27d82ed5ff94d84e5dc1dbfc92b8db1');
INSERT INTO public.audit_records VALUES (4, 1798760241017, 'acme', 'alice', 'ship', 'backend_error', '{"time":"2026-12-31T23:37:21.017Z","event":"tool_call","call_id":"addb5881093de14e","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"ship","version":"1.0.0","resource":"support/ship","risk":"Write","arguments_digest":"095827221c849257357743e5a98721bc","decision":"allowed","outcome":"backend_error","reason":null,"approver":null,"backend_status":500,"duration_ms":14.731,"trace_id":"bda9bb55061e06448cab7b6bed1fe32a"}', '490af8f3a0570d3bc35b36b89ccd0557033a8743df98523620db21a1c9b84d6a');
INSERT INTO public.audit_records VALUES (5, 1798760241028, 'acme', 'alice', 'pay', 'started', '{"time":"2026-12-31T23:37:21.028Z","event":"tool_call","call_id":"a7896024f9b69095","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"pay","version":"1.0.0","resource":"support/pay","risk":"Write","arguments_digest":"e5b04ebe5fae517b2589feb8d8e0c304","decision":"allowed","outcome":"started","reason":null,"approver":null,"backend_status":null,"duration_ms":0.669,"trace_id":"970174e4184cfe7e377d0f89fe5b3124"}', '26a899de9e86f5b534b710aab7a6f6fdc0926dfd95d1dcfc3fb9686e1f73e149');
INSERT INTO public.audit_records VALUES (6, 1798760241037, 'acme', 'alice', 'pay', 'ok', '{"time":"2026-12-31T23:37:21.037Z","event":"tool_call","call_id":"a7896024f9b69095","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"pay","version":"1.0.0","resource":"support/pay","risk":"Write","arguments_digest":"e5b04ebe5fae517b2589feb8d8e0c304","decision":"allowed","outcome":"ok","reason":null,"approver":null,"backend_status":200,"duration_ms":9.89,"trace_id":"970174e4184cfe7e377d0f89fe5b3124"}', '1b23aa1c4deb63365e760d5035d8b609236735044d9fa0aaffe6d4040007e12d');
INSERT INTO public.audit_records VALUES (7, 1798760241051, 'acme', 'alice', 'rare', 'ok', '{"time":"2026-12-31T23:37:21.051Z","event":"tool_call","call_id":"9df25fbeccb69518","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"rare","version":"1.0.0","resource":"support/rare","risk":"Read","arguments_digest":"095827221c849257357743e5a98721bc","decision":"allowed","outcome":"ok","reason":null,"approver":null,"backend_status":200,"duration_ms":8.097,"trace_id":"e552ebdc44119a939034d6a0c661c5a0"}', 'dfa923c07b17b123b8b757d46380f7e01ea37ba22ccb3f471364a90799b891d6');
INSERT INTO public.audit_records VALUES (8, 1798760241059, 'acme', 'alice', 'wipe', 'awaiting_approval', '{"time":"2026-12-31T23:37:21.059Z","event":"tool_call","call_id":"06576d9d37539323","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"wipe","version":"1.0.0","resource":"support/wipe","risk":"Destructive","arguments_digest":"7ef275845dbb7933eb3e0b7f52e3b0c9","decision":"deferred","outcome":"awaiting_approval","reason":"Not run: a second person must approve this call. Request 5e3229d92aa5859c-ffa6cc waits until 2026-12-31T23:52:21Z. Tell the user; once it is approved, call again with exactly the same arguments.","approver":null,"backend_status":null,"duration_ms":1.342,"trace_id":"a8107d5992bf821e7a13fd0840fa7f69"}', 'e2fe43e088e0b9fc0a7fe55fd48309af3ef79383841a7a5a0cb6fe8a6d16410e');
INSERT INTO public.audit_records VALUES (9, 1798760241064, 'acme', 'alice', 'wipe', 'awaiting_approval', '{"time":"2026-12-31T23:37:21.064Z","event":"tool_call","call_id":"92a030523f573d19","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"wipe","version":"1.0.0","resource":"support/wipe","risk":"Destructive","arguments_digest":"64718430542a058cd58c2242e6fcea7b","decision":"deferred","outcome":"awaiting_approval","reason":"Not run: a second person must approve this call. Request b217c8d23bf53e87-c9ebfd waits until 2026-12-31T23:52:21Z. Tell the user; once it is approved, call again with exactly the same arguments.","approver":null,"backend_status":null,"duration_ms":0.816,"trace_id":"ccb7a61bd47b43463ed2f1f9a7515dc8"}', 'b995d97a28c37409e77bf75d4dd02b9cb9727e02175e278640279f2af6e14d54');
INSERT INTO public.audit_records VALUES (10, 1798760241160, 'acme', 'alice', 'wipe', 'approved', '{"approver":"lead","caller":"alice","client":null,"event":"approval","outcome":"approved","reason":null,"request":"b217c8d23bf53e87-c9ebfd","risk":"Destructive","tenant":"acme","time":"2026-12-31T23:37:21.160Z","tool":"wipe","version":"1.0.0"}', 'd01be2b36269c6fc9618e7cf2417019742b896fbcacbeb950d29505025d69f07');
INSERT INTO public.audit_records VALUES (11, 1798760241169, 'acme', 'alice', 'wipe', 'awaiting_approval', '{"time":"2026-12-31T23:37:21.169Z","event":"tool_call","call_id":"12d9c5dbff1033d7","tenant":"acme","caller":"alice","issuer":"https://login.invalid","client":null,"tool":"wipe","version":"1.0.0","resource":"support/wipe","risk":"Destructive","arguments_digest":"26e7c7259c4a6a08daa2e27a66ffb0f1","decision":"deferred","outcome":"awaiting_approval","reason":"Not run: a second person must approve this call. Request da6d6dbe003fb29a-e187cd waits until 2026-12-31T23:52:21Z. Tell the user; once it is approved, call again with exactly the same arguments.","approver":null,"backend_status":null,"duration_ms":0.622,"trace_id":"42a305a5c561c8f256a0ce63ece5f63b"}', '991dd807c0e4c6b67dd85d6189d9de281f54fe962b41fa96566d14aaaccf733d');
INSERT INTO public.audit_records VALUES (12, 1798760241212, 'acme', 'alice', 'wipe', 'denied', '{"approver":"lead","caller":"alice","client":null,"event":"approval","outcome":"denied","reason":"Later","request":"da6d6dbe003fb29a-e187cd","risk":"Destructive","tenant":"acme","time":"2026-12-31T23:37:21.212Z","tool":"wipe","version":"1.0.0"}', '2e4dbf2e88e01094e6a11cf1f9aae01832dadfacc95f0a347b25370a26fc4c8c');


--
-- Name: audit_checkpoints audit_checkpoints_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_checkpoints
    ADD CONSTRAINT audit_checkpoints_pkey PRIMARY KEY (name);


--
-- Name: audit_migrations audit_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_migrations
    ADD CONSTRAINT audit_migrations_pkey PRIMARY KEY (version);


--
-- Name: audit_records audit_records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_records
    ADD CONSTRAINT audit_records_pkey PRIMARY KEY (seq);


--
-- Name: audit_records_by_caller; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_by_caller ON public.audit_records USING btree (caller, seq);


--
-- Name: audit_records_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_by_time ON public.audit_records USING btree (time_ms);


--
-- PostgreSQL database dump complete
--

\unrestrict ls7S1mavAhwiHjNHVYQf70a3aBHP8caMvAd2Ai3tqSMPD4Se4v1hTV4aoJ4ilz0

